/* Data that are an image or a sinogram, stored line by line. Every process works on the same window of rows,
 * which is all of them unless they are very many. */
#pragma once

#include "parallel/block.h"

/* The length of a line, judged from columns that are smooth images; or 0 if the rows show no lines. */
PetscErrorCode image_line_length(const block *smooth, int64_t *line);

/* Adds y^T C y to each of `count` forms, for each column y from `first` to `end`. C has the given correlation
 * between neighbours along a line, and between neighbouring lines. */
PetscErrorCode image_add_forms(const block *Y, int64_t first, int64_t end, int64_t line, int count,
                               const double *correlation, double *forms);
