/* Solving through the public API, from arrays that every process holds. */
#pragma once

#include "support/reference.h"

/* Matrices that last until release_matrices. NULL values give NULL. */
const tikho_matrix *dense_of(int64_t m, int64_t n, const double *values);
const tikho_matrix *sparse_of(int64_t m, int64_t n, const double *values);
void release_matrices(void);
/* A PETSc shell with both products, which borrows A. */
Mat shell_of(const tikho_matrix *A);

/* Creates a solver and sweeps once. The result lasts until the next call, or release_matrices. */
PetscErrorCode try_solve(tikho_problem problem, tikho_options options, tikho_grid grid,
                         const tikho_result **result);
const tikho_result *solve(tikho_problem problem, tikho_options options, tikho_grid grid);
tikho_solver *last_solver(void);

const double *column_named(const tikho_result *result, const char *name);
bool warned(const tikho_result *result, const char *code);
double least(int64_t count, const double *values);
/* The chosen error over the least on the grid. The best point of one draw owes much to luck, so this is the
 * geometric mean over the targets. */
double typical_excess(const tikho_result *r);

#define VALUES(...) ((const double[]){__VA_ARGS__})
#define AXIS(...) ((tikho_axis){LENGTH(VALUES(__VA_ARGS__)), VALUES(__VA_ARGS__), false})
#define AUTOMATIC ((tikho_axis){.automatic = true})
#define ALPHAS(...) ((tikho_grid){.alpha = AXIS(__VA_ARGS__)})
#define DEFAULT_GRID ((tikho_grid){0})
#define DEFAULTS ((tikho_options){0})

/* A severely ill-posed problem: singular values down to 1e-10, a solution whose coefficients decay with them,
 * and white noise of the given deviation. */
typedef struct {
  int64_t m, n;
  double *A, *b, *x;
} ill_posed;

ill_posed make_ill_posed(int64_t m, int64_t n, double noise, uint64_t seed);
tikho_problem problem_of(ill_posed p);
