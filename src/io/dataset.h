/* What the formats that carry their own targets provide. */
#pragma once

#include "io/format.h"

typedef struct {
  table_options options;
  const dataset *like; /* or NULL */
  bool to_predict;     /* targets may be missing */
  bool probe;          /* no matrices are wanted */
} dataset_request;

/* After a refusal, the dataset is still to be destroyed. */
PetscErrorCode table_dataset(const input_set *set, const dataset_request *request, input_outline *outline,
                             dataset *d);
PetscErrorCode svmlight_dataset(const input_set *set, const dataset_request *request, input_outline *outline,
                                dataset *d);
