#include "cli/loaded_covariates.h"

#include "cli/values.h"
#include "io/buffer.h"

#include <fnmatch.h>

PetscErrorCode read_covariates(loader *files, const char *name, const dataset *d, int64_t *count, block *out)
{
  const vector_role role = {.length = d->file_rows ? d->file_rows->size : d->outline.m,
                            .along = d->file_rows ? "rows in its file" : "rows",
                            .several = true,
                            .holds_data = true,
                            .columns = count};
  EMPTY_BLOCK(all);
  TRY(read_vectors(files, name, role, d->file_rows ? &all : out));
  return all.rows ? kept_rows_select(d, &all, out) : OK;
}

PetscErrorCode load_covariates(const request *r, loaded_problem *in)
{
  const char *names[] = {r->covariates, r->holdout_covariates};
  const dataset *rows[] = {&in->data, &in->holdout};
  int64_t counts[2] = {0};
  for (int i = 0; i < LENGTH(names); i++) {
    EMPTY_BLOCK(values);
    if (names[i]) TRY(read_covariates(&in->files, names[i], rows[i], &counts[i], &values));
    if (values.rows) TRY(matrix_from_block(&values, &in->covariates[i]));
  }
  in->covariate_count = counts[0];
  in->problem.covariates = in->covariates[0];
  in->problem.holdout_covariates = in->covariates[1];
  return OK;
}

/* ---- --unpenalized ---- */

static bool matches(const char *item, const char *name)
{
  return !strcmp(item, name) || !fnmatch(item, name, FNM_CASEFOLD);
}

/* The name of a categorical column stands for all its levels. Gives whether anything matched. */
static bool mark_by_name(const dataset *d, const char *item, bool *marks)
{
  bool any = false;
  int64_t j = 0;
  for (const feature *f = d->features; f < d->features + d->feature_count; f++)
    for (int level = 1; level < (f->levels ? f->levels->count : 2); level++, j++)
      if (matches(item, f->column) || matches(item, d->column_names[j])) any = marks[j] = true;
  return any;
}

PetscErrorCode mark_features(const dataset *d, const char *option, const char *list, bool *marks)
{
  if (mark_by_name(d, list, marks)) return OK; /* a name may hold a comma */
  SCOPED(free_scratch) char *items = NULL;
  TRY(append_text(&items, "%s", list));
  for (char *rest = items; rest;) {
    const char *item = strsep(&rest, ",");
    item += strspn(item, " ");
    if (!mark_by_name(d, item, marks))
      return refuse("%s: none of the table's features is called '%s'; the first is '%s'", option, item,
                    d->features[0].column);
  }
  return OK;
}

static PetscErrorCode mark_numbers(int64_t n, const char *list, bool *marks)
{
  tikho_axis numbers = {0};
  const PetscErrorCode outcome = parse_integers(list, &numbers);
  SCOPED(free_scratch) const double *values = numbers.values;
  if (is_fault(outcome)) return outcome;
  bool valid = !outcome && numbers.count;
  for (int64_t k = 0; valid && k < numbers.count; k++) {
    valid = values[k] >= 1 && values[k] <= (double)n;
    if (valid) marks[(int64_t)values[k] - 1] = true;
  }
  if (valid) return OK;
  return refuse("--unpenalized %s: expected numbers of A's columns from 1 to %" PRId64 ", such as 1,2 or 1:5",
                list, n);
}

PetscErrorCode load_unpenalized(const request *r, loaded_problem *in)
{
  const dataset *d = &in->data;
  const int64_t n = d->outline.n;
  if (!r->unpenalized || !d->outline.m) return OK;
  SCRATCH(bool, marks, n);
  TRY(d->features ? mark_features(d, "--unpenalized", r->unpenalized, marks)
                  : mark_numbers(n, r->unpenalized, marks));
  int64_t count = 0;
  for (int64_t j = 0; j < n; j++) count += marks[j];
  NEW(in->unpenalized, count);
  for (int64_t j = 0; j < n; j++)
    if (marks[j]) in->unpenalized[in->problem.unpenalized_count++] = j;
  in->problem.unpenalized = in->unpenalized;
  return OK;
}
