/* Only the header tells where the variables end. Its grammar, in big-endian numbers, is that of the NetCDF
 * Users Guide's "File Format Specifications":
 *
 *   header    = "CDF" version records dimensions attributes variables
 *   a list    = tag count item...
 *   dimension = name length
 *   attribute = name type count values
 *   variable  = name count dimension_id... attributes type size begin */
#include "io/binary.h"

enum { TAG = 4, TYPE = 4 }; /* bytes */

typedef struct {
  FILE *file;
  int64_t left; /* the bytes of the file that lie ahead; negative once the header has run past them */
  int count;    /* the bytes of a count or a length */
} header;

static int64_t take(header *h, int bytes)
{
  uint64_t value = 0;
  for (int k = 0; k < bytes; k++) value = value << 8 | (uint8_t)getc(h->file);
  h->left -= bytes;
  return h->left < 0 ? 0 : (int64_t)(value & (INT64_MAX >> 8));
}

static void skip_values(header *h, int size)
{
  const int64_t bytes = (take(h, h->count) * size + 3) / 4 * 4;
  h->left -= bytes;
  fseeko(h->file, bytes, SEEK_CUR);
}

static int64_t start_list(header *h)
{
  take(h, TAG);
  return take(h, h->count);
}

static int take_type_size(header *h)
{
  static const int sizes[] = {0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8}; /* by nc_type */
  return sizes[take(h, TYPE) % LENGTH(sizes)];
}

static void skip_attributes(header *h)
{
  for (int64_t k = start_list(h); k && h->left >= 0; k--) {
    skip_values(h, 1);
    skip_values(h, take_type_size(h));
  }
}

/* The dimension of length 0 counts the records. A record holds a slice of each variable that has it, padded
 * to 4 bytes unless there is only one. */
static PetscErrorCode find_end(header *h, double *end)
{
  const int64_t version = take(h, 4) & 0xff;
  h->count = version == 5 ? 8 : 4;
  const int64_t records = take(h, h->count), dimensions = start_list(h);
  SCOPED(free_scratch) double *lengths = NULL;
  for (int64_t k = 0; k < dimensions && h->left >= 0; k++) {
    skip_values(h, 1);
    RESIZE(lengths, k + 1);
    lengths[k] = (double)take(h, h->count);
  }
  skip_attributes(h);
  double first_record_end = 0, padded = 0, record = 0;
  for (int64_t k = start_list(h); k && h->left >= 0; k--) {
    skip_values(h, 1);
    double bytes = 1;
    bool sliced = false;
    for (int64_t axes = take(h, h->count); axes && h->left >= 0; axes--) {
      const int64_t id = take(h, h->count);
      const double length = id < dimensions ? lengths[id] : INFINITY;
      sliced = sliced || length == 0;
      bytes *= fmax(1, length);
    }
    skip_attributes(h);
    bytes *= take_type_size(h);
    take(h, h->count);
    double *furthest = sliced ? &first_record_end : end;
    *furthest = fmax(*furthest, (double)take(h, version == 1 ? 4 : 8) + bytes);
    if (!sliced) continue;
    padded += 4 * ceil(bytes / 4);
    record = record == 0 ? bytes : padded;
  }
  if (records) *end = fmax(*end, first_record_end + (double)(records - 1) * record);
  return OK;
}

PetscErrorCode netcdf_check_length(const char *path)
{
  SCOPED(array_close) raw_array a = {0};
  int64_t size;
  TRY(binary_open_file(path, NULL, &a, &size));
  header h = {.file = a.file, .left = size};
  double end = 0;
  TRY(find_end(&h, &end));
  if (h.left >= 0 && end <= (double)size) return OK;
  return refuse("%s: the header promises more than the file's %" PRId64 " bytes: it is truncated or damaged",
                path, size);
}
