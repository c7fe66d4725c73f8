/* Prototypes of BLAS, LAPACK, BLACS and ScaLAPACK, for linalg/ alone. A routine written in Fortran takes a
 * trailing length for each character argument. */
#pragma once

#include <mpi.h>
#include <stddef.h>

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *, const double *,
            const int *, const double *, const int *, const double *, double *, const int *, size_t, size_t);
void dgemv_(const char *, const int *, const int *, const double *, const double *, const int *,
            const double *, const int *, const double *, double *, const int *, size_t);
void dsyrk_(const char *, const char *, const int *, const int *, const double *, const double *, const int *,
            const double *, double *, const int *, size_t, size_t);
void dtrsv_(const char *, const char *, const char *, const int *, const double *, const int *, double *,
            const int *, size_t, size_t, size_t);
void dtrsm_(const char *, const char *, const char *, const char *, const int *, const int *, const double *,
            const double *, const int *, double *, const int *, size_t, size_t, size_t, size_t);

void dlarfg_(const int *, double *, double *, const int *, double *);
void dgeqrt3_(const int *, const int *, double *, const int *, double *, const int *, int *);
void dgeqp3_(const int *, const int *, double *, const int *, int *, double *, double *, const int *, int *);
void dpotrf_(const char *, const int *, double *, const int *, int *, size_t);
void dtrtri_(const char *, const char *, const int *, double *, const int *, int *, size_t, size_t);
void dlauum_(const char *, const int *, double *, const int *, int *, size_t);
void dsyevd_(const char *, const char *, const int *, double *, const int *, double *, double *, const int *,
             int *, const int *, int *, size_t, size_t);
void dpstrf_(const char *, const int *, double *, const int *, int *, int *, const double *, double *, int *,
             size_t);
void dgebrd_(const int *, const int *, double *, const int *, double *, double *, double *, double *,
             double *, const int *, int *);
void dbdsqr_(const char *, const int *, const int *, const int *, const int *, double *, double *, double *,
             const int *, double *, const int *, double *, const int *, double *, int *, size_t);
void dlasdq_(const char *, const int *, const int *, const int *, const int *, const int *, double *,
             double *, double *, const int *, double *, const int *, double *, const int *, double *, int *,
             size_t);
void dlasd4_(const int *, const int *, const double *, const double *, double *, const double *, double *,
             double *, int *);

int Csys2blacs_handle(MPI_Comm);
void Cfree_blacs_system_handle(int);
void Cblacs_gridinit(int *, const char *, int, int);
void Cblacs_gridinfo(int, int *, int *, int *, int *);
void Cblacs_gridexit(int);

void pdgeqr2_(const int *, const int *, double *, const int *, const int *, const int *, double *, double *,
              const int *, int *);
void pdgelq2_(const int *, const int *, double *, const int *, const int *, const int *, double *, double *,
              const int *, int *);
void pdlarft_(const char *, const char *, const int *, const int *, double *, const int *, const int *,
              const int *, const double *, double *, double *, size_t, size_t);
void pdlarfb_(const char *, const char *, const char *, const char *, const int *, const int *, const int *,
              double *, const int *, const int *, const int *, double *, double *, const int *, const int *,
              const int *, double *, size_t, size_t, size_t, size_t);
void pdgeqpf_(const int *, const int *, double *, const int *, const int *, const int *, int *, double *,
              double *, const int *, int *);
void pdpotrf_(const char *, const int *, double *, const int *, const int *, const int *, int *, size_t);
void pdtrtri_(const char *, const char *, const int *, double *, const int *, const int *, const int *, int *,
              size_t, size_t);
void pdlauum_(const char *, const int *, double *, const int *, const int *, const int *, size_t);
void pdorgqr_(const int *, const int *, const int *, double *, const int *, const int *, const int *,
              const double *, double *, const int *, int *);
