/* One step of divide and conquer. Given the SVDs of a bidiagonal above and below its middle row, the whole is
 * orthogonally equivalent to a row z over a diagonal of poles, the first of them 0. The singular values of
 * that are the roots of a secular equation, and its vectors have a closed form, so O(n) numbers hold them
 * all. */
#pragma once

#include "dense/blocks.h"

typedef struct {
  int kept, rotations; /* roots of the secular equation; rotations that deflated other poles */
  double cosine, sine; /* of the rotation that folds the extra column in */
} merge_head;

enum { MERGE_INTEGERS = 3, MERGE_DOUBLES = 7 }; /* for each row */

/* A view of the record, for n rows and n + extra columns. */
typedef struct {
  int n, extra;
  merge_head *head;
  int *source, *pairs; /* the row that each pole came from; the two rows of each rotation */
  double *angles;      /* its cosine and sine */
  double *poles, *z;
  double *roots, *above, *below; /* root j; that less pole j, and less pole j + 1 */
} merge;

merge merge_in(int n, int extra, merge_head *head, int *integers, double *doubles);

/* d holds the values of both halves around the middle row's diagonal entry, and then those of the whole.
 * `ends` holds the first and last rows of V likewise. They matter on the first process of comm only, which
 * shares out the roots. */
PetscErrorCode merge_make(MPI_Comm comm, const merge *g, double *d, double superdiagonal, local_vectors ends);

/* X <- op(U) X or op(V) X, with as many spare rows as X has. Not collective. */
PetscErrorCode merge_apply(const merge *g, side s, orientation op, local_vectors X, double *spare);
