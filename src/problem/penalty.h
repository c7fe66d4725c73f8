/* The user's penalty terms, one below the other in a matrix L. */
#pragma once

#include "matrix/sparse.h"
#include "problem/geometry.h"

typedef enum {
  SUM_OF_SQUARES,
  SUM_OF_SIZES,    /* of the unknowns */
  SUM_OF_GRADIENTS /* the lengths of each cell's differences */
} penalty_norm;

/* A penalty that has a name is a function and a row in the table of named_penalties.c. */
typedef struct {
  tikho_entry entry;
  int least_axis; /* the length that some axis of the shape must reach */
  /* Writes the rows whose first unknown is number j. */
  void (*write_rows)(const geometry *g, int64_t j, row_writer *w);
  int only_axis;     /* from 1, if it acts along one axis, which must then reach that length; else 0 */
  penalty_norm norm; /* any but the first has no rows in L: see nonsmooth_terms.h */
} named_penalty;

/* NULL for a name that is NULL or unknown. Not collective, like the next three. */
const named_penalty *penalty_named(const char *name);
penalty_norm penalty_norm_of(const char *name);
/* Whether a term treats the unknowns alike and apart, as the identity and l1 do. */
bool penalty_is_plain(const char *name);
/* All the names, with commas between them. */
const char *penalty_names(void);

/* The combinations of the swept weights of so many terms; 0 if none is swept. It stops just past the limit.
 */
enum { MOST_WEIGHT_NODES = 1000 };
int64_t penalty_weight_nodes(int terms, const tikho_axis *axes);

/* Whether a term is a column of n values, which stands for a diagonal. A row is an ordinary matrix. */
static inline bool penalty_is_vector(const tikho_penalty *term, int64_t n)
{
  return term->L && !term->name && n > 1 && term->L->rows->size == n && term->L->columns->size == 1;
}

/* Checks the terms. The user's L is *scale times the result, whose columns have norms near 1
 * and follow the given layout. *L is NULL for a multiple of the identity. It may borrow the user's
 * matrices. */
PetscErrorCode penalty_create(const tikho_problem *p, const geometry *g, const layout *columns, matrix **L,
                              double *scale);
/* The same, with a matrix for the identity too. */
PetscErrorCode penalty_matrix_create(const tikho_problem *p, const geometry *g, const layout *columns,
                                     matrix **L, double *scale);
