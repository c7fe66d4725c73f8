/* Copies a dense matrix between any two distributions, by rows, by columns or block-cyclic, in bounded
 * messages. It replaces pdgemr2d, whose buffers are as large as the matrix and end the job at 2 GiB. */
#pragma once

#include "parallel/block.h"

/* How the indices along one side are split. Process p holds part (p / period) % parts. */
typedef struct {
  int64_t size;
  int parts, period;
  const int64_t *starts; /* consecutive ranges; or NULL, and */
  int64_t cycle;         /* runs of this length, dealt in turn from part 0 */
  int64_t stride;        /* in memory, between consecutive local indices */
  const int *holds;      /* if not NULL, the part that each process holds instead, or -1 for none */
} axis;

/* Without `holds`, the processes from rows.parts * columns.parts on hold nothing. */
typedef struct {
  axis rows, columns;
  double *values;
} view;

view view_of_block(const block *b);
view view_transposed(view v);

/* Copies the leading rows and columns that both views have, and leaves the rest of `to` alone. */
PetscErrorCode redistribute(MPI_Comm comm, view from, view to);

/* The same for an iteration. The room starts zeroed, and serves one pair of views in either direction. */
typedef struct {
  double *messages;
  int64_t *offsets;
} transfer_room;
PetscErrorCode redistribute_using(MPI_Comm comm, view from, view to, transfer_room *room);
void transfer_room_destroy(transfer_room *room);
