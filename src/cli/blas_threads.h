/* The threads of whichever BLAS this process has loaded. None of these is collective. */
#pragma once

/* 1 for a BLAS without threads, which set_blas_threads leaves alone. */
int blas_threads(void);
void set_blas_threads(int count);

/* The count in that BLAS's own environment variable, or else in OMP_NUM_THREADS; less than 1 without one. */
long blas_threads_asked(void);
