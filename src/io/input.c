/* The table of formats, and reading a matrix in any of them. */
#include "io/foreign.h"
#include "io/output.h"
#include "io/source.h"
#include "io/stream.h"

#include <stdarg.h>

/* In the order in which they are tried. */
static const file_format *const formats[] = {&npy_format,    &npz_format,      &petsc_format,
                                             &netcdf_format, &hdf5_format,     &matlab_format,
                                             &mtx_format,    &svmlight_format, &table_format};

tikho_entry input_format(int index, bool *built_in)
{
  if (index >= LENGTH(formats)) return (tikho_entry){0};
  if (built_in) *built_in = formats[index]->read != NULL;
  return (tikho_entry){formats[index]->name, formats[index]->summary};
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
  if (!format->read)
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
  int process, index = 0;
  TRY_MPI(MPI_Comm_rank(comm, &process));
  TRY(agree(comm, process ? OK : identify(out, &index)));
  TRY_MPI(MPI_Bcast(&index, 1, MPI_INT, 0, comm));
  out->format = formats[index];
  return OK;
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

PetscErrorCode check_not_empty(const input_set *set, const input_outline *outline)
{
  if (outline->m && outline->n) return OK;
  return refuse("%s: the matrix is empty (%" PRId64 " x %" PRId64 ")", set->name, outline->m, outline->n);
}

PetscErrorCode input_set_read(const input_set *set, input_outline *outline, portion *rows)
{
  *outline = (input_outline){0};
  TRY(set->format->read(set, outline, rows));
  outline->format = set->format->name;
  const bool uncounted =
      !rows && set->options.headers_only && !outline->m && !outline->n && !set->format->open;
  return uncounted ? OK : check_not_empty(set, outline);
}

PetscErrorCode input_probe(MPI_Comm comm, const char *name, input_options options, input_outline *out)
{
  SCOPED(input_set_destroy) input_set set = {0};
  TRY(input_set_open(comm, name, options, &set));
  return input_set_read(&set, out, NULL);
}

PetscErrorCode input_read(MPI_Comm comm, const char *name, input_options options, matrix **A,
                          input_outline *outline)
{
  input_outline unwanted;
  if (!outline) outline = &unwanted;
  SCOPED(input_set_destroy) input_set set = {0};
  TRY(input_set_open(comm, name, options, &set));
  if (options.stream && set.format->open) {
    TRY(input_set_read(&set, outline, NULL));
    if (outline->streamable) return stream_create(&set, A);
  }
  SCOPED(portion_destroy) portion rows = {0};
  TRY(input_set_read(&set, outline, &rows));
  return portion_to_matrix(comm, &rows, outline->storage, outline->n, A);
}
