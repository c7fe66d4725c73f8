#pragma once

#include "report/run.h"

enum { PATH_POINTS = 40 }; /* solutions on the paths of named coefficients */

/* Writes report.html: one self-contained page, under 2 MB for a run of any size. Collective. */
PetscErrorCode report_page(const char *path, const run *r);
