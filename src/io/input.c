/* The table of formats, and reading a matrix or a dataset in any of them. */
#include "io/ambiguity.h"
#include "io/binary.h"
#include "io/source.h"

#include <stdarg.h>

/* In the order in which they are tried. A table is any text, so it comes last. */
#define FORMATS(ROW) \
  ROW(npy) ROW(npz) ROW(petsc) ROW(netcdf) ROW(hdf5) ROW(matlab) ROW(mtx) ROW(svmlight) ROW(table)

#define DECLARATION(name) extern const file_format name##_format;
#define ADDRESS(name) &name##_format,
FORMATS(DECLARATION)
static const file_format *const formats[] = {FORMATS(ADDRESS)};

tikho_entry input_format(int index)
{
  if (index >= LENGTH(formats)) return (tikho_entry){0};
  const file_format *format = formats[index];
  return (tikho_entry){format->name, format->read || format->open ? format->summary : "not built in"};
}

static PetscErrorCode read_start(const char *path, file_start *start)
{
  int64_t size;
  TRY(file_size(path, &size));
  SCOPED(source_close) source *file = NULL;
  TRY(source_open(path, &file));
  *start = (file_start){.path = path, .plain = source_is_plain(file)};
  TRY(source_read(file, start->bytes, sizeof start->bytes - 1, &size));
  if (!size) return refuse("%s: the file is empty", path);
  start->text = !memchr(start->bytes, 0, (size_t)size);
  const size_t mark = strncmp(start->bytes, BYTE_ORDER_MARK, 3) ? 0 : 3;
  memmove(start->bytes, start->bytes + mark, sizeof start->bytes - mark);
  return OK;
}

static PetscErrorCode identify(const input_set *set, int *index)
{
  const char *path = set->paths[0];
  file_start start;
  TRY(read_start(path, &start));
  TRY(refuse_foreign(&start));
  while (*index < LENGTH(formats) && !formats[*index]->recognise(&start)) ++*index;
  if (*index == LENGTH(formats))
    return refuse(
        "%s: holds zero bytes, so it is in no format that tikho reads; UTF-16 text needs its byte-order mark",
        path);
  const file_format *format = formats[*index];
  if (!format->read && !format->open)
    return refuse("%s: reading %s files needs %s, and this tikho was built without it", path, format->name,
                  format->library);
  if (format->open && !format->sequential && !start.plain)
    return refuse("%s: is a compressed %s file; decompress it first", path, format->name);
  if (set->variable && !format->list)
    return refuse("%s: %s files hold no named variables, so leave out ':%s'", path, format->name,
                  set->variable);
  return OK;
}

PetscErrorCode input_set_open(MPI_Comm comm, const char *name, input_options options, input_set *out)
{
  *out = (input_set){.comm = comm, .options = options};
  TRY(append_text(&out->name, "%s", name));
  TRY(shards_find(out));
  int index = 0;
  TRY(agree(comm, is_first_process(comm) ? identify(out, &index) : OK));
  TRY_MPI(MPI_Bcast(&index, 1, MPI_INT, 0, comm));
  out->format = formats[index];
  return OK;
}

input_outline outline_of_matrix(int64_t m, int64_t n, tikho_storage storage, int64_t nonzeros)
{
  const footprint kept = {.split = matrix_stored_bytes(
                              &(tikho_outline){.m = m, .n = n, .nonzeros = nonzeros, .storage = storage})};
  return (input_outline){
      .m = m, .n = n, .nonzeros = nonzeros, .storage = storage, .kept = kept, .peak = kept};
}

void outline_note(input_outline *outline, const char *format, ...)
{
  char line[sizeof outline->notes];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  const size_t used = strlen(outline->notes);
  if (used + strlen(line) + 1 < sizeof outline->notes) stpcpy(stpcpy(outline->notes + used, line), "\n");
}

PetscErrorCode check_load(MPI_Comm comm, const input_set *set, const char *name, footprint peak)
{
  int processes;
  TRY_MPI(MPI_Comm_size(comm, &processes));
  return budget_check(set->options.budget, name, peak, processes);
}

static PetscErrorCode check_not_empty(const input_set *set, const input_outline *outline)
{
  if (outline->m && outline->n) return OK;
  return refuse("%s: the matrix is empty (%" PRId64 " x %" PRId64 ")", set->name, outline->m, outline->n);
}

PetscErrorCode input_set_read(const input_set *set, input_outline *outline, local_rows *rows)
{
  const file_format *format = set->format;
  *outline = (input_outline){0};
  TRY(format->open ? shards_concatenate(set, binary_read_shard, outline, rows, NULL)
                   : format->read(set, outline, rows));
  outline->format = format->name;
  const bool uncounted = set->options.depth == READ_HEADERS && !outline->m && !outline->n && !format->open;
  return uncounted ? OK : check_not_empty(set, outline);
}

/* Until its sizes are accepted, nothing may be allocated in proportion to n: a short file can name any. */
static PetscErrorCode make_matrix(const input_set *set, const input_outline *outline, local_rows *rows,
                                  matrix **A)
{
  const input_options *o = &set->options;
  if (o->accept) TRY(o->accept(o->context, outline));
  return local_rows_to_matrix(set->comm, set->name, o->budget, rows, outline->storage, outline->n, A);
}

PetscErrorCode input_read(MPI_Comm comm, const char *name, input_options options, matrix **A,
                          input_outline *outline)
{
  SCOPED(input_set_destroy) input_set set = {0};
  TRY(input_set_open(comm, name, options, &set));
  const bool values = options.depth == READ_VALUES;
  if (!values || (options.stream && set.format->open)) {
    TRY(input_set_read(&set, outline, NULL));
    const bool streamed = options.stream && outline->streamable;
    if (streamed) outline->kept = outline->peak = (footprint){0};
    if (streamed || !values) return values ? stream_create(&set, A) : OK;
  }
  SCOPED(local_rows_destroy) local_rows rows = {0};
  TRY(input_set_read(&set, outline, &rows));
  return make_matrix(&set, outline, &rows, A);
}

static PetscErrorCode read_dataset(const input_set *set, dataset *d)
{
  if (!set->format->read_dataset)
    return refuse("%s: is not a table or an svmlight file, so it holds no targets; give b as a second file",
                  set->name);
  if (set->options.depth == READ_HEADERS) return input_set_read(set, &d->outline, NULL);
  SCOPED(local_rows_destroy) local_rows A = {0}, B = {0};
  TRY(set->format->read_dataset(set, d, &A, &B));
  d->outline.format = set->format->name;
  TRY(check_not_empty(set, &d->outline));
  TRY(check_first_row(set->name, &d->outline));
  if (set->options.depth == READ_SIZES) return OK;
  TRY(make_matrix(set, &d->outline, &A, &d->A));
  if (!d->target_count) return OK;
  return local_rows_to_matrix(set->comm, set->name, set->options.budget, &B, TIKHO_DENSE, d->target_count,
                              &d->B);
}

PetscErrorCode dataset_read(MPI_Comm comm, const char *name, input_options options, dataset *out)
{
  *out = (dataset){0};
  SCOPED(input_set_destroy) input_set set = {0};
  TRY(input_set_open(comm, name, options, &set));
  const PetscErrorCode outcome = read_dataset(&set, out);
  if (outcome == TIKHO_ERR_INPUT) TRY(dataset_destroy(out));
  return outcome;
}

static void free_names(char ***names, int64_t count)
{
  for (int64_t k = 0; *names && k < count; k++) free_scratch(&(*names)[k]);
  free_scratch(names);
}

PetscErrorCode dataset_destroy(dataset *d)
{
  TRY(tikho_matrix_destroy(&d->A));
  TRY(tikho_matrix_destroy(&d->B));
  for (int64_t k = 0; k < d->feature_count; k++) {
    FREE(d->features[k].column);
    levels_destroy(&d->features[k].levels);
  }
  FREE(d->features);
  free_names(&d->column_names, d->outline.n);
  free_names(&d->target_names, d->target_count);
  for (aside *a = d->asides; a < d->asides + MAX_ASIDES; a++) {
    block_destroy(&a->values);
    free_names(&a->names, a->name_count);
  }
  FREE(d->notes);
  layout_destroy(&d->file_rows);
  block_destroy(&d->kept_rows);
  *d = (dataset){0};
  return OK;
}
