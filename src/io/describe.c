/* What `tikho info` shows of every format. */
#include "io/ambiguity.h"
#include "io/binary.h"

static const double LARGEST_SHARE = 0x1p30; /* bytes, so that a look at a file stays fit for a login node */

static void count_row(void *total, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  (void)row, (void)columns;
  for (int64_t k = 0; k < count; k++) *(int64_t *)total += values[k] != 0;
}

/* Headers count what is stored: zeros, repeated entries, and one triangle. Only the values tell. */
static PetscErrorCode count_nonzeros(const input_set *set, const input_outline *o, int64_t *total)
{
  int processes;
  TRY_MPI(MPI_Comm_size(set->comm, &processes));
  const double bytes = footprint_on(o->peak, 1);
  if (bytes > LARGEST_SHARE * processes)
    return refuse("at most %" PRId64 "; %.0f processes would count them", o->nonzeros,
                  ceil(bytes / LARGEST_SHARE));
  input_options options = set->options;
  options.stream = options.allow_infinite = options.rows_checked = true;
  matrix *A = NULL;
  int64_t own = 0;
  TRY(input_read(set->comm, set->name, options, &A, &(input_outline){0}));
  const PetscErrorCode outcome = agree(set->comm, matrix_visit_rows(A, count_row, &own));
  if (!is_fault(outcome)) TRY(tikho_matrix_destroy(&A));
  return outcome ? outcome : sum_counts(set->comm, own, NULL, total);
}

static PetscErrorCode describe_matrix(const input_set *set, const input_outline *o, char **text)
{
  TRY(append_text(text, "shape      %" PRId64 " x %" PRId64, o->m, o->n));
  for (int k = 0; k < LENGTH(o->shape) && o->shape[k]; k++)
    TRY(append_text(text, "%s%" PRId64, k ? " x " : ", the columns from ", o->shape[k]));
  TRY(append_text(text, "\nstorage    %s\n", o->storage == TIKHO_DENSE ? "dense" : "sparse"));
  int64_t nonzeros;
  const PetscErrorCode outcome = count_nonzeros(set, o, &nonzeros);
  if (outcome == TIKHO_ERR_INPUT) return append_text(text, "nonzeros   not counted: %s\n", tikho_message());
  TRY(outcome);
  return append_text(text, "nonzeros   %" PRId64 "\n", nonzeros);
}

static PetscErrorCode describe_notes(const input_set *set, input_outline *o, char **text)
{
  for (char *rest = o->notes; rest && *rest;) TRY(append_text(text, "note       %s\n", strsep(&rest, "\n")));
  return check_first_row(set->name, o) ? append_text(text, "note       %s\n", tikho_message()) : OK;
}

PetscErrorCode input_describe(MPI_Comm comm, const char *name, input_options options, char **text)
{
  SCOPED(input_set_destroy) input_set set = {0};
  TRY(input_set_open(comm, name, options, &set));
  TRY(append_text(text, "format     %s\n", set.format->summary));
  if (set.count > 1)
    TRY(append_text(text, "shards     %" PRId64 ", from %s to %s\n", set.count, set.paths[0],
                    set.paths[set.count - 1]));
  input_outline outline;
  const PetscErrorCode outcome = input_set_read(&set, &outline, NULL);
  const bool lists_variables = set.format->list && !set.variable;
  if (outcome != TIKHO_ERR_INPUT || !lists_variables) {
    TRY(outcome);
    TRY(describe_matrix(&set, &outline, text));
  }
  if (set.format->open) TRY(binary_describe(&set, text));
  if (set.format->describe) TRY(set.format->describe(&set, text));
  return outcome ? OK : describe_notes(&set, &outline, text);
}
