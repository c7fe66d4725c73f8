/* The table of formats, and reading a matrix in any of them. */
#include "io/binary.h"
#include "io/output.h"

#include <zlib.h>

/* In the order in which they are tried. */
static const file_format *const formats[] = {&npy_format,   &npz_format, &hdf5_format,     &matlab_format,
                                             &petsc_format, &mtx_format, &svmlight_format, &table_format};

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
  gzFile file = gzopen(path, "rb");
  if (!file) return refuse("%s: cannot be opened", path);
  *start = (file_start){.path = path};
  start->size = gzread(file, start->bytes, sizeof start->bytes - 1);
  start->gzip = !gzdirect(file);
  const bool whole = gzclose(file) == Z_OK;
  if (start->size < 0 || (!start->size && !whole)) return refuse("%s: is damaged or truncated", path);
  if (!start->size) return refuse("%s: the file is empty", path);
  start->text = !memchr(start->bytes, 0, (size_t)start->size);
  return OK;
}

static PetscErrorCode refuse_foreign(const file_start *start)
{
  static const struct {
    const char *magic, *advice;
  } foreign[] = {{"\xff\xfe", "is UTF-16 text; save it as UTF-8"},
                 {"\xfe\xff", "is UTF-16 text; save it as UTF-8"},
                 {"BZh91AY", "is compressed with bzip2; only gzip is read"},
                 {"\xfd\x37zXZ", "is compressed with xz; only gzip is read"},
                 {"\x28\xb5\x2f\xfd", "is compressed with zstd; only gzip is read"},
                 {"\xd0\xcf\x11\xe0", "is an Excel workbook; save the sheet as CSV"}};
  for (int k = 0; k < LENGTH(foreign); k++)
    if (!strncmp(start->bytes, foreign[k].magic, strlen(foreign[k].magic)))
      return refuse("%s: %s", start->path, foreign[k].advice);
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
    return refuse("%s: is not text, as it holds zero bytes, and is in no format that tikho reads", path);
  const file_format *format = formats[*index];
  if (!format->read)
    return refuse("%s: reading %s files needs %s, and this tikho was built without it", path, format->name,
                  format->library);
  if (format->open && start.gzip)
    return refuse("%s: only text is read through gzip; decompress it first", path);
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

PetscErrorCode check_not_empty(const input_set *set, const input_outline *outline)
{
  if (outline->m && outline->n) return OK;
  return refuse("%s: the matrix is empty (%" PRId64 " x %" PRId64 ")", set->name, outline->m, outline->n);
}

static PetscErrorCode read_set(const input_set *set, input_outline *outline, portion *rows)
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
  return read_set(&set, out, NULL);
}

PetscErrorCode input_read(MPI_Comm comm, const char *name, input_options options, matrix **A,
                          input_outline *outline)
{
  input_outline unwanted;
  if (!outline) outline = &unwanted;
  SCOPED(input_set_destroy) input_set set = {0};
  TRY(input_set_open(comm, name, options, &set));
  if (options.stream && set.format->open) {
    TRY(read_set(&set, outline, NULL));
    if (outline->streamable) return binary_stream(&set, A);
  }
  SCOPED(portion_destroy) portion rows = {0};
  TRY(read_set(&set, outline, &rows));
  return portion_to_matrix(comm, &rows, outline->storage, outline->n, A);
}

PetscErrorCode input_describe(MPI_Comm comm, const char *name, char **text)
{
  SCOPED(input_set_destroy) input_set set = {0};
  SCOPED(free_scratch) char *lines = NULL;
  TRY(input_set_open(comm, name, (input_options){0}, &set));
  TRY(append_text(&lines, "format     %s\n", set.format->summary));
  if (set.count > 1)
    TRY(append_text(&lines, "shards     %" PRId64 ", from %s to %s\n", set.count, set.paths[0],
                    set.paths[set.count - 1]));
  input_outline outline;
  const PetscErrorCode outcome = read_set(&set, &outline, NULL);
  const bool catalogue = set.format->list && !set.variable;
  if (outcome != TIKHO_ERR_INPUT || !catalogue) {
    TRY(outcome);
    TRY(append_text(&lines, "shape      %" PRId64 " x %" PRId64, outline.m, outline.n));
    for (int k = 0; k < LENGTH(outline.shape) && outline.shape[k]; k++)
      TRY(append_text(&lines, "%s%" PRId64, k ? " x " : ", the columns from ", outline.shape[k]));
    TRY(append_text(&lines, "\nstorage    %s\nnonzeros   %" PRId64 "\n",
                    outline.storage == TIKHO_DENSE ? "dense" : "sparse", outline.nonzeros));
  }
  if (set.format->describe) TRY(set.format->describe(&set, &lines));
  *text = lines;
  lines = NULL;
  return OK;
}
