/* What the first rows of a table leave open: whether the first of them is data, whether a mark is decimal,
 * and whether they are rows of a matrix at all. */
#include "io/ambiguity.h"
#include "io/table.h"

enum { MAX_COMPARED = 64 }; /* columns, which tell as much of a first row as more would */

static bool advance_compared(cursor *c)
{
  return cursor_advance(c) && c->index < min64(c->s->width, MAX_COMPARED);
}

/* A column, as it stands to its number in the first row. */
typedef struct {
  bool numeric;
  double first, previous, step, lowest, highest;
  bool in_step; /* the first number and those below it are evenly spaced, as times or ones are */
} column_trend;

/* The first row, as it stands to the rows below. Columns of text are passed over. */
typedef struct {
  int64_t numbers, rows_below;
  bool numbered;  /* it is 0, 1, 2, ... */
  bool distinct;  /* from their neighbours */
  bool monotonic; /* strictly */
  bool even;      /* three or more, with steps within a tenth of the first */
  bool far;       /* in three columns of four, by more than twice the range of the rest */
  bool unlike;    /* four numbers in five below it are written to another precision */
  bool in_step;   /* in some column */
  bool bounding;  /* no number below its first two is larger, as no index is larger than a size */
} first_row;

static int decimal_places(double value)
{
  int places = 0;
  for (int scale = 1; places < 6 && round(value * scale) / scale != value; scale *= 10) places++;
  return places;
}

static void describe_first(const sample *s, const record *r, column_trend *columns, first_row *out,
                           int *places)
{
  *out = (first_row){.numbered = r->integers == s->width, .distinct = true, .monotonic = true, .even = true};
  double previous = 0, first_step = 0;
  for (cursor c = cursor_at(s, r->begin); advance_compared(&c);) {
    if (c.kind != FIELD_NUMBER) continue;
    columns[c.index] = (column_trend){true, c.value, c.value, NAN, INFINITY, -INFINITY, true};
    *places = (int)max64(*places, decimal_places(c.value));
    out->numbered &= c.value == (double)c.index;
    const double step = c.value - previous;
    previous = c.value;
    if (!out->numbers++) continue;
    if (out->numbers == 2) first_step = step;
    out->distinct &= step != 0;
    out->monotonic &= step * first_step > 0;
    out->even &= fabs(step - first_step) < 0.1 * fabs(first_step);
  }
  out->even &= out->numbers >= 3;
}

static void follow(column_trend *t, double value)
{
  if (isnan(t->step)) t->step = value - t->first;
  t->in_step &= fabs(value - t->previous - t->step) <= 1e-3 * fabs(t->step);
  t->previous = value;
  t->lowest = fmin(t->lowest, value), t->highest = fmax(t->highest, value);
}

static void compare_rows(const sample *s, const record *first, first_row *out)
{
  column_trend columns[MAX_COMPARED] = {0};
  int places = 0;
  describe_first(s, first, columns, out, &places);
  int64_t cells = 0, finer = 0, integers = 0, far = 0;
  for (const record *r = first + 1; r < s->records + s->count; r++, out->rows_below++)
    for (cursor c = cursor_at(s, r->begin); advance_compared(&c);) {
      if (c.kind != FIELD_NUMBER || !columns[c.index].numeric) continue;
      follow(&columns[c.index], c.value);
      const bool integer = field_is_digits((field){c.text.begin + (*c.text.begin == '-'), c.text.end, false});
      cells++, integers += integer;
      finer += first->integers == first->numbers ? !integer : decimal_places(c.value) > places;
    }
  for (const column_trend *t = columns; t < columns + MAX_COMPARED; t++) {
    if (!t->numeric || t->lowest > t->highest) continue;
    far += fmax(t->first - t->highest, t->lowest - t->first) > 2 * (t->highest - t->lowest);
    out->in_step |= t->in_step && out->rows_below >= 2;
  }
  out->bounding = columns[0].highest <= columns[0].first && columns[1].highest <= columns[1].first;
  out->far = out->rows_below >= FEW_ROWS && far && 4 * far >= 3 * out->numbers;
  out->unlike = cells && (5 * finer >= 4 * cells || (integers == cells && first->integers == 0 && places));
}

/* pandas numbers the columns that it has no names for, and never delimits with spaces unasked. */
static ambiguity resembles_numbering(const sample *s, const first_row *f)
{
  if (!f->numbered || f->in_step || (s->dialect.delimiter == ' ' && s->width > 1)) return AMBIGUITY_SLIGHT;
  const bool many = f->rows_below >= FEW_ROWS;
  if (f->unlike ? s->width >= 3 || (s->width == 2 && many) : s->width >= 4 && many) return AMBIGUITY_STRONG;
  return many ? AMBIGUITY_FAIR : AMBIGUITY_SLIGHT;
}

/* Wavelengths, years and the numbers of sensors. One sign is common in data, such as those of graded rows or
 * of a row that pins a constraint, so strong ambiguity takes two. */
static ambiguity resembles_names(const record *r, const first_row *f)
{
  if (!f->distinct || f->rows_below < 2) return AMBIGUITY_SLIGHT;
  if (f->numbers == 1) return f->far && f->unlike ? AMBIGUITY_FAIR : AMBIGUITY_SLIGHT;
  const bool series = f->even && f->numbers >= 4 && !f->in_step;
  if (f->far && (f->unlike || f->even) && (f->monotonic || r->integers == r->numbers))
    return AMBIGUITY_STRONG;
  if (series && f->unlike) return AMBIGUITY_STRONG;
  return series || (f->monotonic && f->numbers >= 3 && !f->in_step && (f->far || f->unlike))
             ? AMBIGUITY_FAIR
             : AMBIGUITY_SLIGHT;
}

bool table_states_count(const sample *s, const record *r, bool triplets, int64_t *rows)
{
  int64_t sizes[3];
  if (r->integers != r->filled || r->filled > LENGTH(sizes)) return false;
  for (cursor c = cursor_at(s, r->begin); cursor_advance(&c) && c.index < r->filled;)
    parse_digits(c.text.begin, &sizes[c.index]);
  *rows = sizes[r->filled == 3 ? 2 : 0];
  return r->filled == 1 || (r->filled == 2 ? sizes[1] == s->width : triplets);
}

void table_assess_first_row(const sample *s, const record *r, table_header *h)
{
  first_row f;
  compare_rows(s, r, &f);
  const ambiguity numbering = resembles_numbering(s, &f), names = resembles_names(r, &f);
  if (!h->named) {
    h->first_row.level = numbering > names ? numbering : names;
    h->first_row.cause = numbering > AMBIGUITY_SLIGHT ? CAUSE_NUMBERING
                         : names > AMBIGUITY_SLIGHT   ? CAUSE_NAMES
                                                      : CAUSE_NONE;
  }
  const bool triplets = h->triplets && f.bounding;
  if (r->filled != h->width || f.in_step || !table_states_count(s, r, triplets, &h->stated_rows)) return;
  const bool many = f.rows_below >= FEW_ROWS;
  h->count_level = many && (f.unlike || f.far || (triplets && f.rows_below >= 2 * FEW_ROWS))
                       ? AMBIGUITY_STRONG
                   : many || f.unlike ? AMBIGUITY_FAIR
                                      : AMBIGUITY_SLIGHT;
}

/* A writer of decimals seldom puts 567 beside 1.234, and a writer of thousands must. */
PetscErrorCode table_assess_marks(const sample *s, int first, table_header *h)
{
  enum { HUNDREDS = 1, THOUSANDS = 2, GROUPED = 4 };
  SCRATCH(uint8_t, seen, s->width);
  bool marks = false, mixed = false, decimal = false;
  for (const record *r = s->records + first; r < s->records + s->count && !decimal; r++)
    for (cursor c = cursor_at(s, r->begin); cursor_advance(&c) && c.index < s->width;) {
      if (c.kind != FIELD_NUMBER) continue;
      const char *mark = field_mark(c.text);
      marks |= mark != NULL;
      if (mark) seen[c.index] |= GROUPED, decimal |= !field_is_grouped(c.text, mark);
      if (!mark && fabs(c.value) >= 100) seen[c.index] |= fabs(c.value) < 1000 ? HUNDREDS : THOUSANDS;
    }
  /* Thousands may also come only further down. */
  const bool pending = !marks && s->dialect.delimiter != ',';
  for (int64_t j = 0; j < s->width && !decimal; j++)
    mixed |= seen[j] == (HUNDREDS | GROUPED) || (pending && seen[j] == HUNDREDS);
  /* Semicolons delimit where the comma is the decimal mark. */
  h->ambiguous_point = mixed || s->dialect.delimiter == ';';
  h->ambiguous_comma = mixed || s->dialect.delimiter != ';';
  return OK;
}

bool table_holds_triplets(const sample *s, int first)
{
  int entries = 0;
  for (const record *r = s->records + first; s->width == 3 && r < s->records + s->count; r++) {
    if (r->fields != 3 && !entries) continue; /* sizes */
    if (r->numbers != 3) return false;
    for (cursor c = cursor_at(s, r->begin); cursor_advance(&c) && c.index < 2;)
      if (c.value < 0 || c.value != floor(c.value)) return false;
    entries++;
  }
  return entries > 1;
}
