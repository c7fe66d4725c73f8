#include "io/packing.h"

#include "io/number.h"

#include <strings.h>

typedef struct {
  attribute_reader read;
  const void *variable;
  const char *place;
  element type;
  packing *out;
} decoder;

static void add_mark(packing *p, const char *name, const char *value)
{
  const size_t used = strlen(p->marks);
  snprintf(p->marks + used, sizeof p->marks - used, "%s%s%s%s", used ? " or " : "", name, *value ? " " : "",
           value);
}

/* Some writers keep a number as text. */
static attribute numbers_of(const decoder *d, const char *name)
{
  attribute a = d->read(d->variable, name);
  const char *end = strchr(a.text, 0);
  if (*a.text && number_parse(a.text, end, '.', a.numbers) == end) a.count = 1;
  return a;
}

static double wrap(const packing *p, double stored)
{
  if (stored < p->least) return stored + p->period;
  return stored >= p->least + p->period ? stored - p->period : stored;
}

/* The number as the variable would hold it: -999.9 is another number in single precision. */
static double as_stored(const packing *p, element type, double number)
{
  if (type.kind == 'f' && type.size == sizeof(float)) return (float)number;
  const bool in_reach = number >= -p->period / 2 && number < p->period;
  return in_reach ? wrap(p, number) : number;
}

/* The classic format has only signed integers, and _Unsigned tells how they are meant. For bytes, so does a
 * valid range that reaches past 127. */
static void read_sign(const decoder *d)
{
  const attribute flag = d->read(d->variable, "_Unsigned"), range = numbers_of(d, "valid_range");
  const bool high_bytes = d->type.size == 1 && range.integer && range.count == 2 && range.numbers[0] >= 0 &&
                          range.numbers[1] > INT8_MAX;
  const bool is_unsigned =
      !strcasecmp(flag.text, "true") || (flag.count && flag.numbers[0] != 0) || high_bytes;
  const bool is_signed = !strcasecmp(flag.text, "false");
  if (d->type.kind == 'i' ? !is_unsigned : d->type.kind != 'u' || !is_signed) return;
  d->out->period = ldexp(1, 8 * d->type.size);
  d->out->least = d->type.kind == 'u' ? -d->out->period / 2 : 0;
}

static PetscErrorCode read_coefficient(const decoder *d, const char *name, double *value)
{
  const attribute a = numbers_of(d, name);
  if (!a.count && !*a.text) return OK;
  *value = a.numbers[0];
  if (a.count == 1 && isfinite(*value)) return OK;
  return refuse("%s: cannot be unpacked, as its %s is not one finite number", d->place, name);
}

static PetscErrorCode add_fill(const decoder *d, const char *name, const attribute *a)
{
  missing_codes *fill = &d->out->fill;
  if (fill->count + a->count > MAX_CODES)
    return refuse("%s: has more than %d codes for missing values", d->place, MAX_CODES);
  for (int k = 0; k < a->count; k++) fill->numbers[fill->count++] = as_stored(d->out, d->type, a->numbers[k]);
  char shown[32] = "";
  if (a->count == 1) snprintf(shown, sizeof shown, "%.10g", a->numbers[0]);
  if (a->count) add_mark(d->out, name, shown);
  return OK;
}

/* NC_FILL_SHORT and the rest. Bytes have none, as they have no number to spare. */
static attribute default_fill(element type)
{
  const double half = ldexp(1, 8 * type.size - 1), margin = type.size == 8 ? 2 : 1;
  if (type.kind == 'f') return (attribute){.count = 1, .numbers = {9.9692099683868690e+36}};
  return (attribute){.count = type.size > 1,
                     .numbers = {type.kind == 'u' ? 2 * half - margin : margin - half}};
}

/* A limit is in stored numbers. Floating-point limits on packed integers are in values, as netCDF-Java takes
 * them, and get half a step of slack. */
static void set_limit(const decoder *d, const attribute *a, int index, int side)
{
  packing *p = d->out;
  if (p->scaled && !a->integer && d->type.kind != 'f') {
    side = p->scale < 0 ? !side : side;
    p->range[side] = (a->numbers[index] - p->offset) / p->scale + (side ? 0.5 : -0.5);
  } else {
    p->range[side] = as_stored(p, d->type, a->numbers[index]);
  }
  p->ranged = true;
}

static void read_range(const decoder *d)
{
  const attribute both = numbers_of(d, "valid_range");
  d->out->range[0] = -INFINITY, d->out->range[1] = INFINITY;
  if (both.count == 2) add_mark(d->out, "valid_range", "");
  for (int side = 0; side < 2; side++) {
    const char *name = side ? "valid_max" : "valid_min";
    const attribute one = numbers_of(d, name);
    if (both.count == 2) {
      set_limit(d, &both, side, side);
    } else if (one.count == 1) {
      set_limit(d, &one, 0, side);
      add_mark(d->out, name, "");
    }
  }
}

PetscErrorCode packing_read(attribute_reader read, const void *variable, const char *place, element type,
                            bool prefilled, packing *out)
{
  const decoder d = {read, variable, place, type, out};
  *out = (packing){.scale = 1};
  read_sign(&d);
  TRY(read_coefficient(&d, "scale_factor", &out->scale));
  TRY(read_coefficient(&d, "add_offset", &out->offset));
  out->scaled = out->scale != 1 || out->offset != 0;
  const attribute fill = numbers_of(&d, "_FillValue"), missing = numbers_of(&d, "missing_value"),
                  unwritten = default_fill(type);
  TRY(add_fill(&d, "_FillValue", &fill));
  TRY(add_fill(&d, "missing_value", &missing));
  read_range(&d);
  /* Under _Unsigned, the default lies in the middle of the data. */
  return prefilled && !fill.count && out->period == 0 ? add_fill(&d, "the default fill value", &unwritten)
                                                      : OK;
}

void packing_add_codes(packing *p, element type, const missing_codes *codes)
{
  p->codes = *codes;
  for (int k = 0; !p->scaled && k < codes->count; k++)
    p->codes.numbers[k] = as_stored(p, type, codes->numbers[k]);
  if (codes->count) add_mark(p, "--missing", codes->list);
}

static void mark_missing(const missing_codes *codes, int64_t count, double *values)
{
  for (int c = 0; c < codes->count; c++) {
    const double code = codes->numbers[c];
    for (int64_t k = 0; k < count; k++) values[k] = values[k] == code ? NAN : values[k];
  }
}

void packing_apply(const packing *p, int64_t count, double *values)
{
  for (int64_t k = 0; p->period != 0 && k < count; k++) values[k] = wrap(p, values[k]);
  mark_missing(&p->fill, count, values);
  for (int64_t k = 0; p->ranged && k < count; k++)
    if (values[k] < p->range[0] || values[k] > p->range[1]) values[k] = NAN;
  for (int64_t k = 0; p->scaled && k < count; k++) values[k] = values[k] * p->scale + p->offset;
  mark_missing(&p->codes, count, values);
}
