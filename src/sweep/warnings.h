/* What a user should know before trusting the answer. */
#pragma once

#include "sweep/sweep.h"

/* Adds a warning, unless there is one with this code. Not collective. */
void warn(sweep *w, const char *code, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* Marks a point of the grid, in the user's order, whose solution has failed the check. Not collective. */
void warn_of_point(sweep *w, int64_t target, int64_t point);

/* Adds all that a finished sweep calls for. */
PetscErrorCode warnings_collect(sweep *w);
