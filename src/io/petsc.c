/* PETSc's binary files: matrices and vectors one after another, big-endian. They are named 1, 2, ...
 *
 * Nothing records the width of integers or scalars. The first class id tells the one, and the other is
 * the width under which each object ends where another starts, or the file ends. */
#include "io/binary.h"

enum { INDEX_SET = 1211218, MATRIX = 1211216, VECTOR = 1211214, DENSE_MARK = -1 };

typedef struct {
  FILE *file;
  int64_t size;
  int integer, scalar; /* bytes */
} petsc_file;

typedef struct {
  int64_t class, m, n, nonzeros;
  int64_t indices, values, end; /* offsets */
} object;

static int64_t big_endian(const void *bytes, int size)
{
  const unsigned char *at = bytes;
  uint64_t value = *at >= 0x80 ? UINT64_MAX : 0;
  for (int k = 0; k < size; k++) value = value << 8 | at[k];
  return (int64_t)value;
}

static int integer_width(const void *start)
{
  for (int size = 4; size <= 8; size += 4) {
    const int64_t class = big_endian(start, size);
    if (class == MATRIX || class == VECTOR || class == INDEX_SET) return size;
  }
  return 0;
}

static bool recognise(const file_start *start)
{
  return integer_width(start->bytes) != 0;
}

/* With 32-bit integers, PETSc writes INT32_MAX for any count that is as large or larger, and its reader then
 * goes by the lengths of the rows. The file is at the first of those. */
static bool sum_row_lengths(const petsc_file *f, int64_t rows, int64_t *total)
{
  unsigned char lengths[1024][4];
  *total = 0;
  for (int64_t count; (count = min64(rows, LENGTH(lengths))); rows -= count) {
    if (!fread(lengths, (size_t)count * sizeof *lengths, 1, f->file)) return false;
    for (int64_t i = 0; i < count; i++) *total += big_endian(lengths[i], sizeof *lengths);
  }
  return *total >= INT32_MAX;
}

/* False unless a valid header is there. The object may still run past the end of the file. */
static bool read_object(const petsc_file *f, int64_t offset, object *o)
{
  unsigned char bytes[32];
  int64_t words[4] = {0};
  if (fseeko(f->file, offset, SEEK_SET)) return false;
  const int64_t count = (int64_t)fread(bytes, (size_t)f->integer, 4, f->file), limit = INT64_C(1) << 53;
  for (int64_t k = 0; k < count; k++) words[k] = big_endian(bytes + k * f->integer, f->integer);
  const bool is_matrix = words[0] == MATRIX;
  const int64_t length = is_matrix ? 4 : 2;
  if (count < length || (!is_matrix && words[0] != VECTOR && words[0] != INDEX_SET)) return false;
  *o = (object){words[0], words[1], is_matrix ? words[2] : 1, is_matrix ? words[3] : DENSE_MARK,
                .indices = offset + length * f->integer};
  if (f->integer == 4 && o->nonzeros == INT32_MAX && o->m > 0 && !sum_row_lengths(f, o->m, &o->nonzeros))
    return false;
  if (o->m < 0 || o->n < 0 || o->nonzeros < DENSE_MARK || o->m > limit || o->nonzeros > limit) return false;
  const bool dense = o->nonzeros == DENSE_MARK;
  if (dense && (double)o->m * (double)o->n > (double)limit) return false;
  o->values = o->indices + (dense ? 0 : (o->m + o->nonzeros) * f->integer);
  o->end = o->values + (dense ? o->m * o->n : o->nonzeros) * (o->class == INDEX_SET ? f->integer : f->scalar);
  return true;
}

/* How many objects in a row end at a header or at the end of the file. *whole if they reach that. */
static int64_t count_objects(const petsc_file *f, bool *whole)
{
  int64_t count = -1, offset = 0;
  for (object o; offset < f->size && read_object(f, offset, &o); offset = o.end) count++;
  *whole = offset == f->size;
  return count + *whole;
}

static PetscErrorCode open_file(const char *path, const char *variable, raw_array *a, petsc_file *f,
                                int64_t *count)
{
  TRY(binary_open_file(path, variable, a, &f->size));
  f->file = a->file;
  char start[8] = {0};
  f->integer = fread(start, 1, sizeof start, f->file) ? integer_width(start) : 0;
  if (!f->integer) return refuse("%s: is not a PETSc binary file", path);
  for (f->scalar = 8; f->scalar >= 4; f->scalar /= 2) {
    bool whole;
    *count = count_objects(f, &whole);
    if (whole) return OK;
  }
  bool whole;
  f->scalar = 16;
  if (count_objects(f, &whole) > 0)
    return refuse("%s: holds complex or quadruple-precision values, which are not supported", path);
  return refuse("%s: the headers promise other sizes than the file's %" PRId64
                " bytes: it is truncated or damaged",
                path, f->size);
}

static PetscErrorCode list(const char *path, catalogue *out)
{
  SCOPED(array_close) raw_array a = {0};
  petsc_file f;
  int64_t count;
  TRY(open_file(path, NULL, &a, &f, &count));
  for (int64_t k = 1; k <= min64(count, 100) && count > 1; k++)
    TRY(append_text(&out->names, "%" PRId64 "\n", k));
  return OK;
}

static PetscErrorCode open_indices(const char *path, const char *variable, const petsc_file *f,
                                   int64_t offset, int64_t count, raw_array *a)
{
  int64_t size;
  *a = (raw_array){.type = {'i', f->integer, little_endian()}, .axes = 1, .shape = {count}, .offset = offset};
  TRY(binary_open_file(path, variable, a, &size));
  return array_in_file(a, size);
}

static PetscErrorCode open_object(const char *path, const char *variable, stored *out)
{
  raw_array *v = &out->values;
  petsc_file f;
  int64_t count;
  TRY(open_file(path, variable, v, &f, &count));
  char *rest = NULL;
  const int64_t wanted = variable ? strtoll(variable, &rest, 10) : 1;
  object o = {0};
  bool found = wanted >= 1 && wanted <= count && !(rest && *rest);
  for (int64_t k = 0; found && k < wanted; k++) found = read_object(&f, o.end, &o);
  if (!found) return refuse_variable(path, variable ? variable : "1");

  v->type = o.class == INDEX_SET ? (element){'i', f.integer, little_endian()}
                                 : (element){'f', f.scalar, little_endian()};
  v->offset = o.values;
  v->axes = 2, v->shape[0] = o.m, v->shape[1] = o.n;
  if (o.nonzeros != DENSE_MARK) {
    v->axes = 1, v->shape[0] = o.nonzeros;
    out->arrangement = STORED_ROW_LENGTHS, out->m = o.m, out->n = o.n;
    TRY(open_indices(path, variable, &f, o.indices, o.m, &out->major));
    TRY(open_indices(path, variable, &f, o.indices + o.m * f.integer, o.nonzeros, &out->minor));
  }
  return array_in_file(v, f.size);
}

const file_format petsc_format = {
    .name = "petsc", .summary = "PETSc binary", .recognise = recognise, .list = list, .open = open_object};
