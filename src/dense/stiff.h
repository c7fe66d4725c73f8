/* The SVD of a stiff matrix: one whose rows differ widely in size, as its columns may too. Its errors are
 * relative to each row and to each column, and the tiny entries of U that meet a heavy row have their own
 * digits. */
#pragma once

#include "dense/pivoted_qr.h"
#include "dense/svd.h"

/* Makes U, sigma and V, of at most `most` triplets. V follows `columns`, or is dealt out evenly if that is
 * NULL. */
PetscErrorCode stiff_svd(const block *A, const row_grading *g, const layout *columns, int64_t most, svd *out);
