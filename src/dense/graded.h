/* Factorisations of graded matrices, whose columns or rows differ widely in size. Their errors are relative
 * to each column and row, and not to the whole matrix. */
#pragma once

#include "dense/pivoted_qr.h"
#include "dense/svd.h"

#define TINIEST 1e-60 /* relative to the largest, the least that counts: sigma^4 stays clear of underflow */

/* T has independent rows, dealt out evenly, and `levels` has the size of the terms in each of its entries.
 * Makes an orthonormal basis of its rows, on an even layout, whose every row is accurate relative to its
 * column of T. */
PetscErrorCode row_space(const block *T, const block *levels, monitor *m, block *V);

/* Makes the SVD of Q T, for orthonormal Q and such a T, but leaves Q to the caller. If T is `stiff`, its rows
 * differ widely in size too, and come from a pivoted QR. V follows `columns`, or is dealt out evenly. */
PetscErrorCode graded_svd(const block *T, const block *levels, bool stiff, const layout *columns, monitor *m,
                          svd *out);

/* Makes at most `most` triplets of a stiff matrix: one whose rows differ widely in size, as its columns may
 * too. The tiny entries of U that meet a heavy row have their own digits. */
PetscErrorCode stiff_svd(const block *A, const row_grading *g, const layout *columns, int64_t most,
                         monitor *m, svd *out);
