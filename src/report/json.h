/* What the JSON files share. Nothing here is collective. */
#pragma once

#include "parallel/status.h"

#include <jansson.h>
#include <limits.h>

/* Of every folder that the program writes. It rises when a reader of the old form would misread the new. */
enum { FORMAT_VERSION = 1, FORMAT_WITH_COVARIATES = 2 /* an older `predict` would leave them out */ };

/* Null for NULL. Bytes that are not UTF-8 are taken for Latin-1. */
json_t *json_text(const char *text);
/* The same, cut off after `longest` bytes. */
json_t *json_excerpt(const char *text, int longest);
/* Null unless finite. */
json_t *json_finite(double value);
json_t *json_numbers(int64_t count, const double *values, int64_t stride);
/* Alpha, the rank and the steps; null for one that is unset. */
json_t *json_point(tikho_point point);
/* The axes that are in use. */
json_t *json_shape(const int64_t shape[3]);

typedef struct {
  char text[PATH_MAX];
} file_path;

file_path path_join(const char *directory, const char *name);

/* Reads the manifest of a folder of ours, or refuses. *out may be set in either case. */
PetscErrorCode manifest_read(const char *directory, const char *name, json_t **out);
