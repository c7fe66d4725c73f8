/* The first step of the SVD: QR and LQ panels take a block-cyclic matrix, no wider than tall, to an upper
 * band one tile wide (Grosser and Lang, 1999). Nearly all its flops are in matrix products. */
#pragma once

#include "dense/blocks.h"
#include "linalg/scalapack.h"

typedef struct {
  process_grid on;
  cyclic tall;     /* the QR of a matrix so tall that it pays to take one first; else empty */
  cyclic A;        /* the matrix, or its triangle; at last the band, between its reflectors */
  double *factors; /* the triangular factors of three panels for each tile column */
  int64_t done;    /* tile columns, those of `tall` included */
} band;

PetscErrorCode band_create(MPI_Comm comm, int64_t m, int64_t n, band *out);
void band_destroy(band *b);

/* Where the matrix goes, before it is reduced. */
view band_input(const band *b);
/* Goes on from the last tile column that was done. */
PetscErrorCode band_reduce(band *b, monitor *m);

/* Entry (i, j) of the band goes to entries[i * stride + j], on every process. */
PetscErrorCode band_gather(const band *b, int64_t stride, double *entries);

/* to <- op(Q) from, where both views have a column for each vector. */
PetscErrorCode band_apply(const band *b, side s, orientation op, view from, view to, monitor *m);

/* At any poll. Any number of processes can read it into a new band of the same size. */
PetscErrorCode band_store(band *b, store *s);
