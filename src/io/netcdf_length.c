/* Only the header tells where a variable begins. Its grammar, in big-endian numbers, is that of the NetCDF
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

static void skip_attributes(header *h)
{
  static const int sizes[] = {0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8}; /* by nc_type */
  for (int64_t k = start_list(h); k && h->left >= 0; k--) {
    skip_values(h, 1);
    skip_values(h, sizes[take(h, TYPE) % LENGTH(sizes)]);
  }
}

/* Walks the header up to the variable, or all of it for -1. */
static int64_t find_begin(header *h, int variable)
{
  const int64_t magic = take(h, 4), version = magic & 0xff;
  if (magic >> 8 != ('C' << 16 | 'D' << 8 | 'F')) return 0;
  h->count = version == 5 ? 8 : 4;
  take(h, h->count);
  for (int64_t k = start_list(h); k && h->left >= 0; k--) {
    skip_values(h, 1);
    take(h, h->count);
  }
  skip_attributes(h);
  for (int64_t k = 0, count = start_list(h); k < count && h->left >= 0; k++) {
    skip_values(h, 1);
    skip_values(h, h->count);
    skip_attributes(h);
    take(h, TYPE);
    take(h, h->count);
    const int64_t begin = take(h, version == 1 ? 4 : 8);
    if (k == variable) return begin;
  }
  return 0;
}

PetscErrorCode netcdf_check_length(const char *path, int variable, double span)
{
  SCOPED(array_close) raw_array a = {0};
  int64_t size;
  TRY(binary_open_file(path, NULL, &a, &size));
  header h = {.file = a.file, .left = size};
  const int64_t begin = find_begin(&h, variable);
  if (h.left >= 0 && (double)begin + span <= (double)size) return OK;
  return refuse("%s: the header promises more than the file's %" PRId64 " bytes: it is truncated or damaged",
                path, size);
}
