/* The weights of the penalty's terms, or of the groups of columns, where they are chosen or swept. They are
 * settled before each sweep, which then sees an ordinary penalty. */
#pragma once

#include "drivers/likelihood/banded.h"
#include "sweep/weight_map.h"

typedef struct {
  int count; /* of terms or groups; 0 if every weight is given */
  int chosen;
  labels groups;
  double values[MOST_TERMS]; /* in the inputs' penalty */
  struct {
    double alpha;   /* the one that goes with them at the likelihood's maximum; 0 before a search */
    bool settled;   /* they suit the present equations, and the present place in the map */
    bool converged; /* the search */
  } state;
  weight_map map;

  tikho_table variances;
  block alphas;
} penalty_weights;

/* Checks what the problem says of them. Destroy *w after a refusal too. */
PetscErrorCode weights_create(const tikho_problem *p, const inputs *in, penalty_weights *w);
void weights_destroy(penalty_weights *w);
/* Replaces the inputs' penalty by one with these weights. Nothing may still use the old. */
PetscErrorCode weights_apply(const penalty_weights *w, const tikho_problem *given, inputs *in);
PetscErrorCode weights_checkpoint(penalty_weights *w, store *file);
/* Replaces the alphas by zeros for so many targets. Not collective. */
PetscErrorCode weights_make_alphas(penalty_weights *w, MPI_Comm comm, int64_t targets);
/* Replaces the table by one of so many rows. Not collective. */
PetscErrorCode weights_make_variances(penalty_weights *w, int64_t rows);
