#include "cli/column_groups.h"

#include "cli/loaded_covariates.h"

#include <unistd.h>

/* Beside a table, a single value is a file if there is one of that name. A host's arrays are named <...>. */
const char *column_groups_file(const request *r)
{
  const char *name = r->column_groups.names[0];
  if (r->column_groups.count != 1) return NULL;
  return r->operand_count != 1 || *name == '<' || access(name, F_OK) == 0 ? name : NULL;
}

static PetscErrorCode label_list(const dataset *d, const char *list, int label, int *labels)
{
  SCRATCH(bool, marks, d->outline.n);
  TRY(mark_features(d, "--column-groups", list, marks));
  for (int64_t j = 0; j < d->outline.n; j++) {
    if (marks[j] && labels[j])
      return refuse("--column-groups puts column '%s' in two groups", d->column_names[j]);
    if (marks[j]) labels[j] = label;
  }
  return OK;
}

PetscErrorCode column_groups_read(const request *r, loader *files, const dataset *d, block *out)
{
  const file_list *lists = &r->column_groups;
  if (column_groups_file(r))
    return read_vectors(files, lists->names[0], (vector_role){d->outline.n, .along = "columns"}, out);
  if (files->depth != READ_VALUES) return OK;
  if (!d->features)
    return refuse("--column-groups %s: there is no such file, and the columns have no names",
                  lists->names[0]);
  SCRATCH(int, labels, d->outline.n);
  for (int k = 0; k < lists->count; k++) TRY(label_list(d, lists->names[k], k + 1, labels));
  TRY(block_create(d->A->columns, 1, out));
  for (int64_t j = 0; j < out->rows->count; j++)
    out->values[j] = labels[out->rows->first + j] ? labels[out->rows->first + j] : lists->count + 1;
  return OK;
}
