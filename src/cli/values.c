#include "cli/values.h"

#include "cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

enum { MAX_AXIS = 10000000 };
static const double MAX_INTEGER = 0x1p53;

bool read_number(const char *text, double *value)
{
  char *end;
  *value = strtod(text, &end);
  return end != text && !*end && !isnan(*value);
}

static bool is_whole(double value)
{
  return value == floor(value) && value <= MAX_INTEGER;
}

PetscErrorCode parse_flag(const char *text, void *field)
{
  (void)text;
  *(bool *)field = true;
  return OK;
}

PetscErrorCode parse_text(const char *text, void *field)
{
  *(const char **)field = text;
  return *text ? OK : refuse("the value is empty");
}

static PetscErrorCode parse_between(const char *text, double low, double high, const char *expected,
                                    double *value)
{
  return read_number(text, value) && low < *value && *value < high ? OK : refuse("expected %s", expected);
}

PetscErrorCode parse_positive(const char *text, void *field)
{
  return parse_between(text, 0, INFINITY, "a positive number", field);
}

PetscErrorCode parse_level(const char *text, void *field)
{
  return parse_between(text, nextafter(0, -1), INFINITY, "a number that is not negative", field);
}

PetscErrorCode parse_tolerance(const char *text, void *field)
{
  return parse_between(text, 0, 1, "a number above 0 and below 1", field);
}

PetscErrorCode parse_correlation(const char *text, void *field)
{
  return parse_between(text, -1, 1, "a number above -1 and below 1", field);
}

PetscErrorCode parse_ar1(const char *text, void *field)
{
  *(double *)field = NAN;
  return !strcmp(text, "auto") ? OK
                               : parse_between(text, -1, 1, "auto, or a number above -1 and below 1", field);
}

PetscErrorCode parse_bytes(const char *text, void *field)
{
  static const char prefixes[] = "KMGT";
  char *unit;
  double bytes = strtod(text, &unit);
  const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
  if (prefix) {
    bytes = ldexp(bytes, 10 * (int)(prefix - prefixes + 1));
    unit += tolower((unsigned char)unit[1]) == 'i' ? 2 : 1;
  }
  if (!(bytes >= 1 && isfinite(bytes)) || (*unit && strcasecmp(unit, "B") != 0))
    return refuse("expected a size such as 512M or 4G");
  *(double *)field = bytes;
  return OK;
}

PetscErrorCode parse_count(const char *text, void *field)
{
  double value;
  if (!read_number(text, &value) || value < 1 || value > INT32_MAX || !is_whole(value))
    return refuse("expected a whole number from 1 to %d", INT32_MAX);
  *(int64_t *)field = (int64_t)value;
  return OK;
}

PetscErrorCode parse_seed(const char *text, void *field)
{
  char *end;
  errno = 0;
  *(uint64_t *)field = strtoull(text, &end, 10);
  return isdigit((unsigned char)*text) && !*end && !errno ? OK : refuse("expected a whole number from 0");
}

PetscErrorCode parse_shape(const char *text, void *field)
{
  int64_t *shape = field;
  double size = 1;
  for (int axis = 0; axis < 3 && isdigit((unsigned char)*text); axis++) {
    char *end;
    shape[axis] = strtoll(text, &end, 10);
    size *= (double)shape[axis];
    if (size < 1 || size > MAX_INTEGER) break;
    if (!*end) return OK;
    if (*end != 'x') break;
    text = end + 1;
  }
  return refuse("expected one to three sizes, such as 256x256");
}

PetscErrorCode parse_lengths(const char *text, void *field)
{
  double *lengths = field;
  for (int axis = 0; axis < 3; axis++) {
    char *end;
    lengths[axis] = strtod(text, &end);
    if (!(lengths[axis] > 0 && isfinite(lengths[axis])) || (*end && *end != ',')) break;
    if (!*end) return OK;
    text = end + 1;
  }
  return refuse("expected one to three positive lengths, such as 0.5,2");
}

PetscErrorCode parse_missing(const char *text, void *field)
{
  return missing_parse(text, field);
}

PetscErrorCode parse_file(const char *text, void *field)
{
  file_list *list = field;
  if (list->count == MAX_LISTED_FILES) return refuse("at most %d can be named; use a glob", MAX_LISTED_FILES);
  return parse_text(text, &list->names[list->count++]);
}

PetscErrorCode parse_decimal(const char *text, void *field)
{
  const bool point = !strcmp(text, "point") || !strcmp(text, ".");
  *(char *)field = point ? '.' : ',';
  return point || !strcmp(text, "comma") || !strcmp(text, ",") ? OK : refuse("expected point or comma");
}

/* One item of a list: its one to three numbers, which colons separate. */
typedef struct {
  int parts;
  double first, last, count;
} range;

/* Leaves *text at the comma or the end that follows the item. */
static PetscErrorCode read_range(const char **text, bool whole, range *out)
{
  double numbers[3];
  int parts = 0;
  char *end;
  for (const char *at = *text;; at = end + 1) {
    const double value = strtod(at, &end);
    if (end == at || parts == 3 || !isfinite(value) || (*end && *end != ':' && *end != ','))
      return refuse("expected auto, a number, a list such as 1,2,5 or a range such as %s",
                    whole ? "1:200" : "1e-8:1e2:50");
    if (value < 0) return refuse("the values cannot be negative");
    if ((whole || parts == 2) && !is_whole(value)) return refuse("%g is not a whole number", value);
    numbers[parts++] = value + 0.0; /* no negative zero */
    if (*end != ':') break;
  }
  *text = end;
  const double first = numbers[0], last = numbers[parts > 1];
  *out = (range){parts, first, last, parts == 3 ? numbers[2] : fabs(last - first) + 1};
  if (parts == 2 && !whole) return refuse("a range needs its number of points, as in 1e-8:1e2:50");
  if (parts == 3 && (first == 0 || last == 0))
    return refuse("a log-spaced range cannot reach 0; list it beside the range, as in 0,1e-8:1e2:50");
  if (out->count < (first == last ? 1 : 2)) return refuse("a range needs a point for each of its ends");
  return OK;
}

static double range_value(range r, int64_t index)
{
  if (r.parts < 3) return r.first + copysign((double)index, r.last - r.first);
  if (index == 0) return r.first;
  if ((double)index == r.count - 1) return r.last;
  return pow(10, log10(r.first) + (log10(r.last) - log10(r.first)) * (double)index / (r.count - 1));
}

static PetscErrorCode parse_axis(const char *text, bool whole, tikho_axis *axis)
{
  axis->automatic = !strcmp(text, "auto");
  if (axis->automatic) return OK;
  do {
    range r;
    TRY(read_range(&text, whole, &r));
    if ((double)axis->count + r.count > MAX_AXIS) return refuse("at most %d values can be swept", MAX_AXIS);
    double *values = (double *)axis->values;
    TRY(PetscRealloc((size_t)(axis->count + (int64_t)r.count) * sizeof *values, &values));
    axis->values = values;
    for (int64_t i = 0; i < (int64_t)r.count; i++) {
      const double value = whole ? round(range_value(r, i)) : range_value(r, i);
      if (i == 0 || value != values[axis->count - 1]) values[axis->count++] = value;
    }
  } while (*text++);
  return OK;
}

PetscErrorCode parse_reals(const char *text, void *field)
{
  return parse_axis(text, false, field);
}

PetscErrorCode parse_squares(const char *text, void *field)
{
  tikho_axis *axis = field;
  TRY(parse_axis(text, false, axis));
  double *values = (double *)axis->values;
  for (int64_t i = 0; i < axis->count; i++) {
    if (values[i] != 0 && !isnormal(values[i] * values[i]))
      return refuse("the square of %g is out of range", values[i]);
    values[i] *= values[i];
  }
  return OK;
}

PetscErrorCode parse_integers(const char *text, void *field)
{
  return parse_axis(text, true, field);
}

/* Whether the text after a star is meant as a weight. Any other star belongs to a glob. */
static bool is_weight(const char *text)
{
  return !strcmp(text, "auto") || read_number(text, &(double){0}) ||
         (strpbrk(text, ",:") && !text[strspn(text, "0123456789.eE+-,:")]);
}

PetscErrorCode parse_penalty(const char *text, void *field)
{
  penalty_list *list = field;
  if (list->count == MAX_PENALTIES) return refuse("at most %d terms can be stacked", MAX_PENALTIES);
  const char *star = strrchr(text, '*');
  const bool weighted = star && is_weight(star + 1);
  const size_t length = weighted ? (size_t)(star - text) : strlen(text);
  penalty_term *term = &list->terms[list->count++];
  NEW(term->name, length + 1);
  memcpy(term->name, text, length);
  if (!weighted || !read_number(star + 1, &term->weight)) {
    term->weight = 1;
    if (weighted) TRY(parse_reals(star + 1, &term->axis));
  }
  bool positive = term->weight > 0 && isfinite(term->weight);
  for (int64_t i = 0; i < term->axis.count; i++) positive &= term->axis.values[i] > 0;
  return length && positive ? OK : refuse("expected a name or a file, and after a star a positive weight");
}
