/* The memory and time of a sparse factorisation, by the model of machine.h. Not collective. */
#pragma once

#include "matrix/matrix.h"

typedef struct {
  double bytes; /* for each process, with the selected inverse */
  double seconds;
} normal_cost;

/* How many of each thing one process is to do. */
typedef struct {
  double analyses, factorisations, inversions, solves, leverages;
} normal_work;

typedef struct {
  double m, n, terms, covariates;
  double nonzeros, products; /* of all terms: their entries, and the pairs of entries that share a row */
  double grams;              /* entries in the lower triangle of K */
  double entries, flops;     /* of the factor */
} factor_sizes;

/* The least that A's outline allows: rows of one length, and no fill. Further terms are added to it. */
factor_sizes factor_least_sizes(const tikho_outline *A, int64_t covariates);
void factor_add_term(factor_sizes *s, int64_t rows, int64_t nonzeros);

normal_cost factor_cost(const factor_sizes *s, normal_work work);
bool factor_is_within(const factor_sizes *s, normal_work work, normal_cost limit);
/* The number of entries in K at which the cost passes the limit, if the factor has `fill` times as many. */
double factor_most_grams(factor_sizes s, double fill, normal_work work, normal_cost limit);
/* The number of entries in the factor beyond which it is sure to. */
double factor_most_entries(factor_sizes s, normal_work work, normal_cost limit);
