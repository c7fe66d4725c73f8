/* All of tikho: tikho_plain.h, which states the conventions, and the calls on PETSc's and MPI's own types. */
#ifndef TIKHO_H
#define TIKHO_H

#include <petscmat.h>

#if defined(PETSC_USE_COMPLEX) || !defined(PETSC_USE_REAL_DOUBLE)
#error \
    "tikho needs a PETSc with real, double-precision scalars (--with-scalar-type=real --with-precision=double)"
#endif

typedef PetscErrorCode tikho_status;

#include "tikho_plain.h"

#ifdef __cplusplus
extern "C" {
#endif

/* AIJ and dense matrices are copied. Any other type is referenced, and needs both of its products.
 * tikho_create tests that they are transposes of each other. */
TIKHO_API PetscErrorCode tikho_matrix_from_petsc(Mat A, tikho_matrix **out);
/* A copy of v, as one column. */
TIKHO_API PetscErrorCode tikho_matrix_from_vec(Vec v, tikho_matrix **out);
/* A copy of a block-cyclic matrix. Processes of comm outside its grid pass a context of -1. */
TIKHO_API PetscErrorCode tikho_matrix_from_scalapack(MPI_Comm comm, const int descriptor[9],
                                                     const double *local, tikho_matrix **out);
/* Consecutive rows from each process, row-major. Borrowed, not copied: values must outlive the matrix. */
TIKHO_API PetscErrorCode tikho_matrix_from_rows(MPI_Comm comm, int64_t local_rows, int64_t columns,
                                                const double *values, tikho_matrix **out);
/* A 1 x 1 matrix, which as a prior or a bound stands for every unknown. */
TIKHO_API PetscErrorCode tikho_matrix_from_constant(MPI_Comm comm, double value, tikho_matrix **out);

/* Copies one column of a result into a vector of the same length and any distribution. */
TIKHO_API PetscErrorCode tikho_array_to_vec(const tikho_array *array, int64_t column, Vec v);

/* The plan that tikho_sweep would follow, or its refusal. comm only tells the default memory budget. */
TIKHO_API PetscErrorCode tikho_make_plan(MPI_Comm comm, const tikho_outline *outline,
                                         const tikho_options *options, const tikho_grid *grid,
                                         tikho_plan *plan);

#ifdef __cplusplus
}
#endif
#endif
