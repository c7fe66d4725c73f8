/* Pages are one template, whose scripts draw every plot from the JSON that is written into it.
 * Nothing here is collective. */
#pragma once

#include "report/json.h"

/* A page that calls the named function of its scripts on the data. */
PetscErrorCode page_write(const char *path, const char *function, const json_t *data);

/* Cut off after `longest` bytes. */
json_t *page_text(const char *text, int longest);
json_t *page_numbers(int64_t count, const double *values, int64_t stride);
