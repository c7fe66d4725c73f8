/* The one model of the machine, from which every route estimates its time. It is rough: the estimates serve
 * only to compare routes, and must be the same on every process. Nothing here is collective. */
#pragma once

#include "matrix/matrix.h"

/* Of one core. */
static const struct {
  double flops;     /* a second, in a matrix product */
  double bandwidth; /* bytes a second, from memory */
  double latency;   /* seconds, for one stage of a reduction */
} machine = {5e10, 2e10, 2e-6};

/* The time of one pass over a matrix for `width` vectors, with the updates of those vectors. */
static inline double machine_pass_seconds(const tikho_outline *o, int64_t width)
{
  const double m = (double)o->m, n = (double)o->n, vectors = (double)width;
  const double entries = storage_is_dense(o->storage) ? m * n : (double)o->nonzeros;
  /* The bytes that would take as long to read: for the matrix itself, and for each vector. */
  const double bytes = o->storage == TIKHO_SPARSE        ? entries * (10 + 4 * vectors)
                       : o->storage == TIKHO_MATRIX_FREE ? fmax(entries, 10 * (m + n)) * 4 * vectors
                                                         : entries * (8 + 2 * vectors);
  return machine.latency * (1 + log2(o->processes)) +
         (bytes + 40 * (m + n) * vectors) / machine.bandwidth / o->processes;
}
