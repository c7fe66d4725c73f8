#include "io/array.h"

#include "io/text.h"

#include <errno.h>
#include <float.h>

enum { PANEL = 1 << 16, PIECE = 4096, TILE = 32 };

PetscErrorCode array_measure(raw_array *a)
{
  double size = 1;
  for (int k = 0; k < a->axes; k++) size *= a->shape[k] < 0 ? INFINITY : fmax(1, (double)a->shape[k]);
  if (size > 0x1p53) return refuse("%s: its shape is past the limit of 2^53 values", a->place);
  a->m = a->axes ? a->shape[0] : 1;
  a->n = 1;
  for (int k = 1; k < a->axes; k++) a->n *= a->shape[k];
  a->fortran = a->fortran && a->n > 1;
  return a->type.kind == 'c' ? refuse("%s: complex values are not supported", a->place) : OK;
}

static double from_half(uint16_t bits)
{
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const double special = fraction ? NAN : INFINITY;
  const double size =
      exponent == 31 ? special : ldexp(fraction + (exponent ? 1024 : 0), (exponent ? exponent : 1) - 25);
  return bits >> 15 ? -size : size;
}

static void swap_bytes(unsigned char *bytes, int size, int64_t count)
{
  for (unsigned char *at = bytes; at < bytes + count * size; at += size)
    for (int k = 0; k < size / 2; k++) {
      const unsigned char kept = at[k];
      at[k] = at[size - 1 - k];
      at[size - 1 - k] = kept;
    }
}

static void element_convert(element type, void *bytes, int64_t count, double *values)
{
  if (type.swapped) swap_bytes(bytes, type.size, count);
#define CONVERT(letter, native, to_double)                               \
  if (type.kind == (letter) && type.size == sizeof(native))              \
    for (int64_t k = 0; k < count; k++) {                                \
      native x;                                                          \
      memcpy(&x, (const char *)bytes + k * (int64_t)sizeof x, sizeof x); \
      values[k] = (to_double);                                           \
    }
  CONVERT('f', uint16_t, from_half(x))
  CONVERT('f', float, x)
  CONVERT('f', double, x)
  CONVERT('f', long double, (double)x)
  CONVERT('i', int8_t, x)
  CONVERT('i', int16_t, x)
  CONVERT('i', int32_t, x)
  CONVERT('i', int64_t, (double)x)
  CONVERT('u', uint8_t, x)
  CONVERT('u', uint16_t, x)
  CONVERT('u', uint32_t, x)
  CONVERT('u', uint64_t, (double)x)
  CONVERT('b', uint8_t, x != 0)
#undef CONVERT
}

PetscErrorCode refuse_short_read(const raw_array *a)
{
  if (feof(a->file)) return refuse("%s: the file is truncated", a->place);
  return refuse("%s: %s", a->place, errno == EBADMSG ? "the data is truncated or damaged" : strerror(errno));
}

/* fseeko steps back to the start of a buffer, for which a compressed file is read again from its start. */
static bool move_to(const raw_array *a, int64_t offset)
{
  char passed[BUFSIZ];
  const int64_t ahead = a->compressed ? offset - ftello(a->file) : -1;
  if (ahead < 0 || ahead > BUFSIZ) return !fseeko(a->file, offset, SEEK_SET);
  return fread(passed, 1, (size_t)ahead, a->file) == (size_t)ahead;
}

static PetscErrorCode read_run(raw_array *a, int64_t first, int64_t count, double *values)
{
  const element type = a->type;
  const bool native = type.kind == 'f' && type.size == sizeof(double) && !type.swapped;
  bool read = move_to(a, a->offset + first * type.size);
  if (native) read = read && fread(values, sizeof *values, (size_t)count, a->file) == (size_t)count;
  for (int64_t done = 0; !native && read && done < count; done += PIECE) {
    char bytes[PIECE * sizeof(long double)];
    const size_t piece = (size_t)min64(PIECE, count - done);
    read = fread(bytes, (size_t)type.size, piece, a->file) == piece;
    if (read) element_convert(type, bytes, (int64_t)piece, values + done);
  }
  /* A checksum is compared only when more is asked for than there is. */
  if (read && first + count == a->m * a->n) read = getc(a->file) != EOF || !ferror(a->file);
  return read ? OK : refuse_short_read(a);
}

static PetscErrorCode read_from_file(raw_array *a, int64_t first, int64_t count, double *values)
{
  if (!a->fortran || count == a->m) return read_run(a, first * a->n, count * a->n, values);
  for (int64_t j = 0; j < a->n; j++) TRY(read_run(a, j * a->m + first, count, values + j * count));
  return OK;
}

PetscErrorCode array_in_file(raw_array *a, int64_t size)
{
  TRY(array_measure(a));
  a->read = read_from_file;
  const int64_t needed = a->offset + a->m * a->n * a->type.size;
  if (needed <= size) return OK;
  return refuse("%s: the header promises %" PRId64 " bytes, but there are %" PRId64 ": it is truncated",
                a->place, needed, size);
}

void array_close(raw_array *a)
{
  if (a->close) a->close(a);
  a->close = NULL;
  file_close(&a->file);
}

/* Where the column that Fortran's order puts at j goes when the last axis is the fastest. */
static int64_t reverse_axes(const raw_array *a, int64_t j)
{
  int64_t column = 0;
  for (int k = 1; k < a->axes; j /= a->shape[k++]) column = column * a->shape[k] + j % a->shape[k];
  return column;
}

static void transpose(const raw_array *a, int64_t count, const double *columns, double *rows)
{
  for (int64_t first = 0; first < a->n; first += TILE) {
    const int64_t width = min64(TILE, a->n - first);
    int64_t places[TILE];
    for (int64_t j = 0; j < width; j++) places[j] = reverse_axes(a, first + j);
    for (int64_t i = 0; i < count; i++)
      for (int64_t j = 0; j < width; j++) rows[i * a->n + places[j]] = columns[(first + j) * count + i];
  }
}

VECTORISED static bool all_finite(const double *values, int64_t count)
{
  int faults = 0;
  for (int64_t k = 0; k < count; k++) faults |= !(fabs(values[k]) <= DBL_MAX);
  return !faults;
}

PetscErrorCode refuse_not_finite(const raw_array *a, int64_t row, int64_t column, double value)
{
  if (isnan(value) && *a->packing.marks)
    return refuse("%s: row %" PRId64 ", column %" PRId64
                  ": the value is missing: it is marked by %s, or is NaN",
                  a->place, row + 1, column + 1, a->packing.marks);
  return refuse("%s: row %" PRId64 ", column %" PRId64 ": %s is not a finite number", a->place, row + 1,
                column + 1, isnan(value) ? "NaN" : "Inf");
}

static PetscErrorCode check_rows(const raw_array *a, int64_t first, int64_t count, bool allow_infinite,
                                 const double *rows)
{
  if (all_finite(rows, count * a->n)) return OK;
  for (int64_t k = 0; k < count * a->n; k++)
    if (!is_allowed(rows[k], allow_infinite))
      return refuse_not_finite(a, first + k / a->n, k % a->n, rows[k]);
  return OK;
}

PetscErrorCode array_read(raw_array *a, int64_t first, int64_t count, double *values)
{
  TRY(a->read(a, first, count, values));
  packing_apply(&a->packing, count * a->n, values);
  return OK;
}

PetscErrorCode array_read_rows(raw_array *a, int64_t first, int64_t count, bool allow_infinite, double *rows)
{
  if (!a->n) return OK;
  /* A panel of a Fortran array takes a read for each column, and one of a compressed array may decompress
   * much more than itself, so these come in a few large panels. */
  const int64_t height = max64(1 + PANEL / a->n, a->fortran || a->compressed ? (count + 7) / 8 : 1);
  SCOPED(free_scratch) double *columns = NULL;
  if (a->fortran) RESIZE(columns, min64(height, count) * a->n);
  for (int64_t done = 0; done < count; done += height) {
    const int64_t panel = min64(height, count - done);
    double *out = rows + done * a->n;
    TRY(array_read(a, first + done, panel, a->fortran ? columns : out));
    if (a->fortran) transpose(a, panel, columns, out);
    TRY(check_rows(a, first + done, panel, allow_infinite, out));
  }
  return OK;
}

PetscErrorCode array_read_integers(raw_array *a, int64_t first, int64_t count, int64_t lowest,
                                   int64_t highest, int64_t *integers)
{
  if (a->n != 1 || first + count > a->m) return refuse("%s: holds too few indices", a->place);
  for (int64_t done = 0; done < count; done += PIECE) {
    double values[PIECE];
    const int64_t piece = min64(PIECE, count - done);
    TRY(a->read(a, first + done, piece, values));
    for (int64_t k = 0; k < piece; k++) {
      const double x = values[k];
      if (!(x >= (double)lowest && x <= (double)highest && x == (double)(int64_t)x))
        return refuse("%s: element %" PRId64 " is %.17g, not an integer from %" PRId64 " to %" PRId64,
                      a->place, first + done + k + 1, x, lowest, highest);
      integers[done + k] = (int64_t)x;
    }
  }
  return OK;
}
