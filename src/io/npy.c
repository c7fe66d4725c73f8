/* NumPy's .npy: a magic string, a version, a Python dictionary, and the raw array. */
#include "io/binary.h"
#include "io/source.h"
#include "io/text.h"

static const char magic[] = "\x93NUMPY";

static bool recognise(const file_start *start)
{
  return !memcmp(start->bytes, magic, strlen(magic));
}

/* What follows 'key': in the dictionary, or an empty string. */
static const char *value_of(const char *dictionary, const char *key)
{
  const char *at = strstr(dictionary, key);
  if (!at || !at[strlen(key)]) return "";
  at = skip_blanks(at + strlen(key) + 1);
  return *at == ':' ? skip_blanks(at + 1) : "";
}

static PetscErrorCode parse_type(const char *at, raw_array *a)
{
  if (*at == '[') return refuse("%s: holds records, not plain numbers", a->place);
  if (strlen(at) < 4 || !strchr("'\"", at[0]) || !strchr("<>|=", at[1]))
    return refuse("%s: the .npy header has no valid descr", a->place);
  int64_t size;
  parse_digits(at + 3, &size);
  const char kind = at[2];
  const bool word = size == 2 || size == 4 || size == 8;
  if (kind != 'c' && !(kind == 'f' ? word || size == sizeof(long double)
                                   : strchr("iub", kind) && (size == 1 || (word && kind != 'b'))))
    return refuse("%s: holds %s, not real numbers", a->place,
                  kind == 'O'          ? "Python objects"
                  : strchr("SU", kind) ? "text"
                                       : "values of another type");
  a->type = (element){kind, (int)size, at[1] == (little_endian() ? '>' : '<')};
  return OK;
}

static bool parse_shape(const char *at, raw_array *a)
{
  if (*at != '(') return false;
  for (at = skip_blanks(at + 1); is_digit(*at) && a->axes < MAX_AXES;) {
    at = parse_digits(at, &a->shape[a->axes++]);
    at = skip_blanks(at + (*at == 'L')); /* Python 2 wrote 3L */
    if (*at != ',') break;
    at = skip_blanks(at + 1);
  }
  return *at == ')';
}

PetscErrorCode npy_open(raw_array *a, int64_t size)
{
  unsigned char lead[12];
  if (fread(lead, 1, sizeof lead, a->file) != sizeof lead) return refuse_short_read(a);
  const int version = lead[6];
  if (memcmp(lead, magic, strlen(magic)) != 0 || version < 1 || version > 3)
    return refuse("%s: is not a .npy file of version 1, 2 or 3", a->place);
  const int start = version == 1 ? 10 : 12;
  int64_t length = 0;
  for (int k = start - 1; k >= 8; k--) length = length << 8 | lead[k];
  a->offset = start + length;
  if (length < 2 || length > 1 << 20) return refuse("%s: the .npy header has no valid length", a->place);

  SCRATCH(char, dictionary, length + 1);
  const size_t held = sizeof lead - (size_t)start, rest = (size_t)length - held;
  memcpy(dictionary, lead + start, held);
  if (fread(dictionary + held, 1, rest, a->file) != rest) return refuse_short_read(a);
  TRY(parse_type(value_of(dictionary, "descr"), a));
  const char *order = value_of(dictionary, "fortran_order");
  a->fortran = !strncmp(order, "True", 4);
  if (!a->fortran && strncmp(order, "False", 5) != 0)
    return refuse("%s: the .npy header has no valid fortran_order", a->place);
  if (!parse_shape(value_of(dictionary, "shape"), a))
    return refuse("%s: the .npy header has no valid shape", a->place);
  return array_in_file(a, size);
}

static PetscErrorCode open_array(const char *path, const char *variable, stored *out)
{
  raw_array *a = &out->values;
  SCOPED(source_close) source *file = NULL;
  int64_t size = INT64_MAX; /* only its end tells that of a compressed file */
  TRY(source_open(path, &file));
  a->compressed = !source_is_plain(file);
  TRY(a->compressed ? source_as_file(&file, &a->file) : binary_open_file(path, variable, a, &size));
  return npy_open(a, size);
}

const file_format npy_format = {
    .name = "npy", .summary = "NumPy array", .recognise = recognise, .open = open_array, .sequential = true};
