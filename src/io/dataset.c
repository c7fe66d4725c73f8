#include "io/dataset.h"

static PetscErrorCode read_any(MPI_Comm comm, const char *name, dataset_request request,
                               input_outline *outline, dataset *out)
{
  *out = (dataset){0};
  SCOPED(input_set_destroy) input_set set = {0};
  TRY(input_set_open(comm, name, (input_options){.conventions = request.options.conventions}, &set));
  if (set.format != &table_format && set.format != &svmlight_format)
    return refuse("%s: is not a table or an svmlight file, so it holds no targets; give b as a second file",
                  name);
  const PetscErrorCode outcome =
      (set.format == &table_format ? table_dataset : svmlight_dataset)(&set, &request, outline, out);
  if (outcome == TIKHO_ERR_INPUT) TRY(dataset_destroy(out));
  return outcome;
}

PetscErrorCode dataset_probe(MPI_Comm comm, const char *name, const table_options *options,
                             input_outline *out, int64_t *targets)
{
  dataset names;
  TRY(read_any(comm, name, (dataset_request){.options = *options, .probe = true}, out, &names));
  *targets = names.target_count;
  return dataset_destroy(&names);
}

PetscErrorCode dataset_read(MPI_Comm comm, const char *name, const table_options *options, dataset *out)
{
  return read_any(comm, name, (dataset_request){.options = *options}, &(input_outline){0}, out);
}

PetscErrorCode dataset_read_like(MPI_Comm comm, const char *name, const dataset *like,
                                 const table_options *options, dataset *out)
{
  return read_any(comm, name, (dataset_request){.options = *options, .like = like}, &(input_outline){0}, out);
}

PetscErrorCode dataset_read_to_predict(MPI_Comm comm, const char *name, const dataset *like,
                                       const table_options *options, dataset *out)
{
  const dataset_request request = {.options = *options, .like = like, .to_predict = true};
  return read_any(comm, name, request, &(input_outline){0}, out);
}

PetscErrorCode dataset_destroy(dataset *d)
{
  TRY(tikho_matrix_destroy(&d->A));
  TRY(tikho_matrix_destroy(&d->B));
  for (int64_t k = 0; d->features && k < d->feature_count; k++) {
    feature *f = &d->features[k];
    FREE(f->name);
    FREE(f->column);
    FREE(f->level);
    FREE(f->baseline);
  }
  for (int64_t k = 0; d->target_names && k < d->target_count; k++) FREE(d->target_names[k]);
  FREE(d->features);
  FREE(d->target_names);
  FREE(d->notes);
  block_destroy(&d->kept_rows);
  *d = (dataset){0};
  return OK;
}
