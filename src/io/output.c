#include "io/output.h"

#include "io/array.h"
#include "io/number.h"

#include <endian.h>
#include <strings.h>

enum { PANEL = 1 << 16 };

typedef struct {
  const tikho_array *array;
  bool flat; /* one column, to be written with one axis */
  char *const *names;
  int64_t column; /* the one being printed */
} array_output;

static void print_number(FILE *file, double value, const char *after)
{
  char text[NUMBER_WIDTH + 2];
  fwrite(text, 1, (size_t)(stpcpy(number_print(text, value), after) - text), file);
}

void output_csv_number(FILE *file, double value)
{
  fputc(',', file);
  if (!isnan(value)) print_number(file, value, "");
}

void output_csv_point(FILE *file, tikho_point point)
{
  output_csv_number(file, point.alpha);
  output_csv_number(file, point.rank == TIKHO_UNSET ? NAN : (double)point.rank);
  output_csv_number(file, point.steps == TIKHO_UNSET ? NAN : (double)point.steps);
}

static void put_doubles(writer *w, int64_t first, const double *values, int64_t count)
{
  writer_put(w, first * (int64_t)sizeof *values, values, count * (int64_t)sizeof *values);
}

static void put_rows(writer *w, const tikho_array *a)
{
  put_doubles(w, a->first * a->columns, a->values, a->count * a->columns);
}

static void npy_header(writer *w, int64_t rows, int64_t columns, bool flat)
{
  char header[128] = "\x93NUMPY\1\0\x76", second[24] = ""; /* version 1.0, and 0x76 bytes to follow */
  if (!flat) snprintf(second, sizeof second, " %" PRId64, columns);
  const int end = 10 + snprintf(header + 10, sizeof header - 10,
                                "{'descr': '%cf8', 'fortran_order': False, 'shape': (%" PRId64 ",%s), }",
                                little_endian() ? '<' : '>', rows, second);
  memset(header + end, ' ', sizeof header - (size_t)end);
  header[sizeof header - 1] = '\n';
  writer_header(w, header, sizeof header);
}

static PetscErrorCode write_npy(writer *w, array_output r)
{
  npy_header(w, r.array->rows, r.array->columns, r.flat);
  put_rows(w, r.array);
  return OK;
}

void output_csv_text(FILE *file, const char *text)
{
  double value;
  const char *end = text + strlen(text);
  const bool formula = *text && strchr("=+-@\t\r", *text) && number_parse(text, end, '.', &value) != end;
  const bool quoted =
      formula || strpbrk(text, ",;\"\t\r\n") || *text == '#' || (*text && (*text == ' ' || end[-1] == ' '));
  if (quoted) fputs(formula ? "\"'" : "\"", file);
  for (; *text; text++) {
    if (*text == '"') fputc('"', file);
    fputc(*text, file);
  }
  if (quoted) fputc('"', file);
}

static PetscErrorCode print_csv(const void *context, FILE *file)
{
  const array_output *r = context;
  const tikho_array *a = r->array;
  for (int64_t j = 0; r->names && j < a->columns; j++) {
    output_csv_text(file, r->names[j]);
    fputc(j + 1 < a->columns ? ',' : '\n', file);
  }
  for (int64_t i = 0; i < a->count; i++)
    for (int64_t j = 0; j < a->columns; j++)
      print_number(file, a->values[i * a->columns + j], j + 1 < a->columns ? "," : "\n");
  return OK;
}

static PetscErrorCode write_csv(writer *w, array_output r)
{
  if (w->process) r.names = NULL;
  return writer_text(w, print_csv, &r);
}

static PetscErrorCode print_column(const void *context, FILE *file)
{
  const array_output *r = context;
  for (int64_t i = 0; i < r->array->count; i++)
    print_number(file, r->array->values[i * r->array->columns + r->column], "\n");
  return OK;
}

/* An array has -1 entries. */
static void mtx_header(writer *w, int64_t rows, int64_t columns, int64_t entries)
{
  char header[128], third[24] = "";
  if (entries >= 0) snprintf(third, sizeof third, " %" PRId64, entries);
  snprintf(header, sizeof header, "%%%%MatrixMarket matrix %s real general\n%" PRId64 " %" PRId64 "%s\n",
           entries >= 0 ? "coordinate" : "array", rows, columns, third);
  writer_header(w, header, (int64_t)strlen(header));
}

static PetscErrorCode write_mtx(writer *w, array_output r)
{
  mtx_header(w, r.array->rows, r.array->columns, -1);
  for (; r.column < r.array->columns; r.column++) TRY(writer_text(w, print_column, &r));
  return OK;
}

/* A Vec or a dense Mat, with the integers of the PETSc that we were built on, where they are wide enough. */
static PetscErrorCode write_petsc(writer *w, array_output r)
{
  const tikho_array *a = r.array;
  const int64_t words[] = {r.flat ? VEC_FILE_CLASSID : MAT_FILE_CLASSID, a->rows, a->columns,
                           MATRIX_BINARY_FORMAT_DENSE};
  const int width = a->rows > INT32_MAX ? 8 : sizeof(PetscInt);
  for (int k = 0; k < (r.flat ? 2 : 4); k++) {
    const uint64_t word = htobe64((uint64_t)words[k]);
    writer_header(w, (const char *)&word + 8 - width, width);
  }
  SCRATCH(uint64_t, panel, PANEL);
  for (int64_t done = 0, size = a->count * a->columns; done < size; done += PANEL) {
    const int64_t count = min64(PANEL, size - done);
    memcpy(panel, a->values + done, (size_t)count * sizeof *panel);
    for (int64_t k = 0; k < count; k++) panel[k] = htobe64(panel[k]);
    writer_put(w, 8 * (a->first * a->columns + done), panel, 8 * count);
  }
  return OK;
}

#ifdef TIKHO_HAVE_HDF5
/* One dataset, named as the file is. HDF5 writes its header in the first page, which is the first process's.
 */
static PetscErrorCode write_hdf5(writer *w, array_output r)
{
  const char *slash = strrchr(w->path, '/'), *stem = slash ? slash + 1 : w->path;
  stem += strspn(stem, ".");
  char name[256];
  snprintf(name, sizeof name, "%.*s", (int)strcspn(stem, "."), stem);
  const int64_t shape[] = {r.array->rows, r.array->columns};
  const bool made =
      w->process || hdf5_create(shared_file_draft(w->file), name, r.flat ? 1 : 2, shape, &w->offset);
  TRY(agree(w->comm, made ? OK : refuse("cannot write %s: HDF5 failed to create it", w->path)));
  TRY_MPI(MPI_Bcast(&w->offset, 1, MPI_INT64_T, 0, w->comm));
  put_rows(w, r.array);
  return OK;
}
#else
#define write_hdf5 NULL
#endif

typedef struct {
  const char *name, *extension;
  PetscErrorCode (*write)(writer *w, array_output r);
} output_format;

static const output_format formats[] = {{"npy", "npy", write_npy},
                                        {"mtx", "mtx", write_mtx},
                                        {"csv", "csv", write_csv},
                                        {"petsc", "petsc", write_petsc},
                                        {"hdf5", "h5", write_hdf5}};

static PetscErrorCode find_format(const char *name, const char *path, const output_format **out)
{
  const char *word = name ? name : strrchr(path, '.');
  if (word && *word == '.') word++;
  for (*out = formats; word && *out < formats + LENGTH(formats); ++*out) {
    if (strcasecmp(word, (*out)->name) != 0 && strcasecmp(word, (*out)->extension) != 0) continue;
    return (*out)->write ? OK
                         : refuse("writing HDF5 needs the HDF5 library, and this tikho was built without it");
  }
  if (name) return refuse("'%s' is not an output format: use npy, mtx, csv, petsc or hdf5", name);
  return refuse("%s: end the name in .npy, .mtx, .csv, .petsc or .h5 to tell its format", path);
}

PetscErrorCode output_extension(const char *name, const char *path, const char **extension)
{
  const output_format *format;
  TRY(find_format(name, path, &format));
  *extension = format->extension;
  return OK;
}

PetscErrorCode output_array(MPI_Comm comm, const char *path, const char *format, const tikho_array *array,
                            bool flat, char *const *names)
{
  const output_format *found;
  TRY(find_format(format, path, &found));
  OPEN_WRITER(w, comm, path);
  TRY(found->write(&w, (array_output){array, flat && array->columns == 1, names, 0}));
  return writer_close(&w);
}

PetscErrorCode writer_npy_rows(writer *w, int64_t rows, int64_t first, const tikho_array *array)
{
  SCRATCH(double, column, array->count);
  if (!first) npy_header(w, rows, array->rows, false);
  const int64_t between_pauses = 1 + PANEL / (array->rows + 1);
  for (int64_t j = 0; j < array->columns; j++) {
    for (int64_t i = 0; i < array->count; i++) column[i] = array->values[i * array->columns + j];
    put_doubles(w, (first + j) * array->rows + array->first, column, array->count);
    if ((first + j + 1) % between_pauses == 0) TRY(shared_file_pause(w->file));
  }
  return OK;
}

PetscErrorCode output_npy_transposed(MPI_Comm comm, const char *path, const tikho_array *array)
{
  OPEN_WRITER(w, comm, path);
  TRY(writer_npy_rows(&w, array->columns, 0, array));
  return writer_close(&w);
}

static PetscErrorCode write_dense(writer *w, const matrix *A)
{
  const int64_t n = A->columns->size, height = 1 + PANEL / max64(1, n);
  SCRATCH(double, buffer, height *n);
  npy_header(w, A->rows->size, n, false);
  for (int64_t first = 0; first < A->rows->count; first += height) {
    const int64_t count = min64(height, A->rows->count - first);
    const double *rows;
    TRY(matrix_get_rows(A, first, count, buffer, &rows));
    put_doubles(w, (A->rows->first + first) * n, rows, count * n);
  }
  return OK;
}

typedef struct {
  FILE *file;
  int64_t first_row;
} entry_printer;

static void print_row(void *context, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  const entry_printer *p = context;
  for (int64_t k = 0; k < count; k++) {
    fprintf(p->file, "%" PRId64 " %" PRId64 " ", p->first_row + row + 1, (columns ? columns[k] : k) + 1);
    print_number(p->file, values[k], "\n");
  }
}

static PetscErrorCode print_entries(const void *context, FILE *file)
{
  const matrix *A = context;
  return matrix_visit_rows(A, print_row, &(entry_printer){file, A->rows->first});
}

PetscErrorCode output_matrix(const char *stem, const matrix *A)
{
  if (A->storage == TIKHO_MATRIX_FREE)
    return refuse("%s: a matrix-free operator has no entries to write", stem);
  const bool sparse = A->storage == TIKHO_SPARSE;
  SCOPED(free_scratch) char *path = NULL;
  TRY(append_text(&path, "%s.%s", stem, sparse ? "mtx" : "npy"));
  OPEN_WRITER(w, matrix_comm(A), path);
  if (sparse) mtx_header(&w, A->rows->size, A->columns->size, A->nonzeros);
  TRY(agree(w.comm, sparse ? writer_text(&w, print_entries, A) : write_dense(&w, A)));
  return writer_close(&w);
}
