/* Only the header tells where a variable begins. Its grammar, in big-endian numbers, is that of the NetCDF
 * Users Guide's "File Format Specifications":
 *
 *   header    = "CDF" version records dimensions attributes variables
 *   a list    = tag count item...
 *   dimension = name length
 *   attribute = name type count values
 *   variable  = name count dimension_id... attributes type size begin */
#include "io/netcdf_length.h"

enum { TAG = 4, TYPE = 4 }; /* bytes */

typedef struct {
  FILE *file;
  int count; /* the bytes of a count or a length */
} header;

/* Zero past the end of the file, which ends every list. */
static int64_t take(const header *h, int bytes)
{
  uint64_t value = 0;
  for (int k = 0; k < bytes; k++) value = value << 8 | (uint8_t)getc(h->file);
  return feof(h->file) ? 0 : (int64_t)(value & (INT64_MAX >> 8));
}

static void skip_values(const header *h, int size)
{
  fseeko(h->file, (take(h, h->count) * size + 3) / 4 * 4, SEEK_CUR);
}

static int64_t start_list(const header *h)
{
  take(h, TAG);
  return take(h, h->count);
}

static void skip_attributes(const header *h)
{
  static const int sizes[] = {0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8}; /* by nc_type */
  for (int64_t left = start_list(h); left; left--) {
    skip_values(h, 1);
    skip_values(h, sizes[take(h, TYPE) % LENGTH(sizes)]);
  }
}

static int64_t find_begin(FILE *file, int variable)
{
  header h = {.file = file};
  const int version = (int)(take(&h, 4) & 0xff);
  h.count = version == 5 ? 8 : 4;
  take(&h, h.count);
  for (int64_t left = start_list(&h); left; left--) {
    skip_values(&h, 1);
    take(&h, h.count);
  }
  skip_attributes(&h);
  start_list(&h);
  int64_t begin = 0;
  for (int k = 0; k <= variable; k++) {
    skip_values(&h, 1);
    skip_values(&h, h.count);
    skip_attributes(&h);
    take(&h, TYPE);
    take(&h, h.count);
    begin = take(&h, version == 1 ? 4 : 8);
  }
  return begin;
}

PetscErrorCode netcdf_check_length(const char *path, int variable, int64_t bytes, int64_t records,
                                   int64_t record_size)
{
  SCOPED(array_close) raw_array a = {0};
  int64_t size;
  TRY(binary_open_file(path, NULL, &a, &size));
  const int64_t begin = find_begin(a.file, variable);
  const double end = (double)begin + (double)(records - 1) * (double)record_size + (double)bytes;
  if (begin && end <= (double)size) return OK;
  return refuse("%s: the header promises more than the file's %" PRId64 " bytes: it is truncated", path,
                size);
}
