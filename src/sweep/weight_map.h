/* A map of the scores over the weights of the penalty's terms. Each combination of weights is a node, and
 * takes one search along alpha. The last term's weight varies fastest. Only the checkpoint is collective. */
#pragma once

#include "sweep/sweep.h"

typedef struct {
  int terms;
  const tikho_axis *axes; /* borrowed */
  int64_t nodes;          /* 0 if no weight is swept */
  int64_t scored, best;   /* the latter once all are scored */
  double *lowest;         /* for each node and rule: the sum over the swept targets of their best scores */
  tikho_table table;      /* of the first target */
  char (*weight_names)[24];
} weight_map;

PetscErrorCode weight_map_create(int terms, const tikho_axis *axes, weight_map *out);
void weight_map_destroy(weight_map *m);
/* Forgets all scores. */
void weight_map_clear(weight_map *m);
PetscErrorCode weight_map_checkpoint(weight_map *m, store *file);

/* Sets the swept weights to those of the next node to be scored, or at last to those of the best. */
void weight_map_place(const weight_map *m, double *weights);
/* Takes the scores of that node from its search. */
PetscErrorCode weight_map_add(weight_map *m, const double *weights, const sweep *w);
bool weight_map_chose_an_edge(const weight_map *m);
