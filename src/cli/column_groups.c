#include "cli/column_groups.h"

#include "io/buffer.h"

#include <fnmatch.h>
#include <unistd.h>

/* Beside a table, a single value is a file if there is one of that name. A host's arrays are named <...>. */
const char *column_groups_file(const request *r)
{
  const char *name = r->column_groups.names[0];
  if (r->column_groups.count != 1) return NULL;
  return r->operand_count != 1 || *name == '<' || access(name, F_OK) == 0 ? name : NULL;
}

/* A categorical feature takes all its columns along. */
static PetscErrorCode label_matches(const dataset *d, const char *pattern, int label, int *labels)
{
  bool any = false;
  int64_t column = 0;
  for (const feature *f = d->features; f < d->features + d->feature_count; f++) {
    const bool matches = !strcmp(pattern, f->column) || !fnmatch(pattern, f->column, FNM_CASEFOLD);
    for (int k = 0; k < (f->levels ? f->levels->count - 1 : 1); k++, column++) {
      if (matches && labels[column] && labels[column] != label)
        return refuse("--column-groups puts column '%s' in two groups", f->column);
      if (matches) labels[column] = label;
    }
    any |= matches;
  }
  return any ? OK : refuse("--column-groups %s: there is no such file, and no such feature", pattern);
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
  for (int k = 0; k < lists->count; k++) {
    SCOPED(free_scratch) char *items = NULL;
    TRY(append_text(&items, "%s", lists->names[k]));
    for (char *rest = items; rest;) TRY(label_matches(d, strsep(&rest, ","), k + 1, labels));
  }
  TRY(block_create(d->A->columns, 1, out));
  for (int64_t j = 0; j < out->rows->count; j++)
    out->values[j] = labels[out->rows->first + j] ? labels[out->rows->first + j] : lists->count + 1;
  return OK;
}
