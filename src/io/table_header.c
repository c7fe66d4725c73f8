/* How a table was saved, judged from its first lines: the delimiter, any title, the header, and the data. */
#include "io/table.h"

enum { MAX_RECORDS = 256 };

typedef struct {
  const char *begin, *comment; /* the comment line right above it, or NULL */
  int64_t fields, filled;      /* all, and up to the last that is not empty */
  int64_t numbers, words;
  bool after_gap, first_empty, first_quoted;
} record;

/* The first records under one delimiter. Those of the data's width are called regular. */
typedef struct {
  char delimiter;
  const char *end;
  record records[MAX_RECORDS];
  int count;
  int64_t width;
} sample;

typedef struct {
  const sample *s;
  const char *at;
  bool last;
  int64_t index;
  field text;
  field_kind kind;
  double value;
} cursor;

static cursor cursor_at(const sample *s, const char *at)
{
  return (cursor){.s = s, .at = at, .index = -1};
}

static bool advance(cursor *c)
{
  if (c->last) return false;
  c->index++;
  if (!field_next(&c->at, c->s->end, c->s->delimiter, &c->text, &c->last)) { /* the scan will tell */
    c->text = (field){c->at, c->at + 1, false};
    c->at = next_line(c->at, c->s->end);
    c->last = true;
  }
  c->kind = field_classify(c->text, c->s->delimiter, &c->value);
  return true;
}

/* Fills in the record that starts at r->begin, and returns its end. */
static const char *survey(const sample *s, record *r)
{
  cursor c = cursor_at(s, r->begin);
  while (advance(&c)) {
    if (!c.index) r->first_empty = c.kind == FIELD_EMPTY, r->first_quoted = c.text.quoted;
    if (c.kind != FIELD_EMPTY) r->filled = c.index + 1;
    /* A lone 1,5 is taken for two numbers. */
    const bool split = s->delimiter == ' ' && !c.index && c.last &&
                       memchr(c.text.begin, ',', (size_t)(c.text.end - c.text.begin));
    r->numbers += c.kind == FIELD_NUMBER && !split;
    r->words += c.kind == FIELD_TEXT;
  }
  r->fields = c.index + 1;
  return c.at;
}

/* The data's width is the one that holds the most numbers. */
static void take_sample(const text_head *head, char delimiter, sample *s)
{
  *s = (sample){.delimiter = delimiter, .end = head->end};
  record next = {0};
  for (const char *at = head->begin; at < head->end && s->count < MAX_RECORDS;) {
    const bool comment = line_is_comment(at, delimiter);
    if (comment || line_is_empty(at, delimiter)) {
      if (comment) next.comment = skip_blanks(at) + 1;
      next.after_gap |= !comment;
      at = next_line(at, head->end);
      continue;
    }
    next.begin = at;
    at = survey(s, &next);
    s->records[s->count++] = next;
    next = (record){0};
  }
  for (int64_t i = 0, best = 0; i < s->count; i++) {
    int64_t weight = 0;
    for (const record *r = s->records; r < s->records + s->count; r++)
      if (r->fields == s->records[i].fields) weight += 1 + MAX_RECORDS * r->numbers;
    if (weight > best) best = weight, s->width = s->records[i].fields;
  }
}

/* The share of the data that the delimiter turns into regular numbers, and more if a header bears it out. */
static double plausibility(const sample *s)
{
  if (s->width < 2 && s->delimiter != ' ') return -1;
  double numbers = 0, fields = 0;
  bool header = false;
  for (const record *r = s->records; r < s->records + s->count; r++) {
    const bool regular = r->fields == s->width;
    if (regular && !numbers && !r->numbers) header = true;
    if (regular) numbers += (double)r->numbers;
    if (numbers > 0) fields += (double)(r->numbers + r->words);
  }
  return numbers > 0 ? numbers / fmax(1, fields) + (header && s->delimiter != ' ') : 0;
}

static void choose_delimiter(const text_head *head, sample *best)
{
  double highest = -1;
  for (const char *delimiter = "\t;,| "; *delimiter; delimiter++) {
    if (*delimiter != ' ' && !memchr(head->begin, *delimiter, (size_t)(head->end - head->begin))) continue;
    sample s;
    take_sample(head, *delimiter, &s);
    const double score = plausibility(&s);
    if (score > highest) highest = score, *best = s;
  }
}

/* For each column, by how many its numbers outnumber its words. */
static void tally_columns(const sample *s, int *lead)
{
  for (const record *r = s->records; r < s->records + s->count; r++)
    for (cursor c = cursor_at(s, r->begin); r->fields == s->width && r->numbers && advance(&c);)
      lead[c.index] += (c.kind == FIELD_NUMBER) - (c.kind == FIELD_TEXT);
}

static bool is_data(const sample *s, const record *r, const int *lead)
{
  if (!r->words) return true;
  if (r->fields != s->width || !r->numbers) return false;
  int64_t filled = 0;
  for (cursor c = cursor_at(s, r->begin); advance(&c); filled += c.kind != FIELD_EMPTY)
    if (c.kind == FIELD_TEXT && lead[c.index] > 0) return false;
  return s->width < 5 || filled > 2; /* not "Rows,263,,,," */
}

/* Without any number, the data starts with the second regular record. */
static int find_data(const sample *s, const int *lead)
{
  for (int i = 0; i < s->count; i++)
    if (is_data(s, &s->records[i], lead)) return i;
  int i = 0;
  while (s->records[i].fields != s->width) i++;
  return i + 1;
}

/* Marks the columns that are vacant or counting in the records from `first` on. */
static PetscErrorCode profile_columns(const sample *s, int first, table_column *columns)
{
  SCRATCH(double, previous, s->width);
  for (int64_t j = 0; j < s->width; j++) columns[j].vacant = columns[j].counting = true, previous[j] = -1;
  for (const record *r = s->records + first; r < s->records + s->count; r++)
    for (cursor c = cursor_at(s, r->begin); advance(&c) && c.index < s->width;) {
      table_column *column = &columns[c.index];
      column->vacant &= c.kind == FIELD_EMPTY;
      column->counting &= c.kind == FIELD_NUMBER && c.value == floor(c.value) && c.value > previous[c.index];
      previous[c.index] = c.value;
    }
  return OK;
}

/* What is known of the data when its header is looked for. */
typedef struct {
  const sample *s;
  int first;      /* record */
  int64_t filled; /* columns up to the last that is not vacant */
  bool row_names; /* the first column looks as R's do */
} data_start;

static bool can_head(const data_start *d, const record *r)
{
  return (r->filled >= d->filled && r->filled <= d->s->width) ||
         (r->fields == d->s->width && r->filled > d->filled / 2) ||
         (r->filled == d->filled - 1 && (d->row_names || d->s->delimiter != ' ') && r->fields < d->s->width);
}

/* Of the records that fit right above the data: the one with the most words, and of equals the first that no
 * empty line parts from the others. Whatever follows it is data, so a row of units is refused, not
 * skipped. */
static const record *find_header(const data_start *d)
{
  const record *best = NULL;
  for (int i = d->first - 1; i >= 0; i--) {
    const record *r = &d->s->records[i];
    const bool fits = can_head(d, r);
    if ((best && r[1].after_gap) || (!fits && r->fields != d->s->width)) break;
    if (fits && (best ? r->words >= best->words : 2 * (r->words + r->numbers) >= d->filled - 1)) best = r;
  }
  return best;
}

static PetscErrorCode name_columns(const sample *s, const char *names, int64_t shift, table_header *h)
{
  h->named = names != NULL;
  for (cursor c = cursor_at(s, names); names && advance(&c) && c.index + shift < s->width;)
    if (c.kind != FIELD_EMPTY) {
      TRY(field_text(c.text, &h->columns[c.index + shift].name));
      h->width = max64(h->width, c.index + shift + 1);
    }
  for (int64_t j = 0; j < h->width; j++) {
    table_column *c = &h->columns[j];
    if (c->name) continue;
    snprintf(c->number, sizeof c->number, "%d", (int)j + 1);
    c->name = c->number, c->unnamed = true;
  }
  return OK;
}

/* pandas numbers the columns that it has no names for. */
static bool numbers_its_columns(const sample *s, const record *r)
{
  cursor c = cursor_at(s, r->begin);
  while (advance(&c)) {
    int64_t value;
    if (parse_digits(c.text.begin, &value) != c.text.end || c.kind != FIELD_NUMBER || value != c.index)
      return false;
  }
  if (r + 1 == s->records + s->count || s->delimiter == ' ' || s->width < 3) return false;
  for (c = cursor_at(s, r[1].begin); advance(&c);)
    if (!memchr(c.text.begin, '.', (size_t)(c.text.end - c.text.begin))) return false;
  return true;
}

/* The comment above the data names its columns if it has a word for each, as numpy.savetxt writes them. */
static const char *commented_names(const sample *s, const record *first, int64_t width)
{
  record r = {.begin = first->comment};
  if (r.begin) survey(s, &r);
  return r.begin && r.filled == width && r.words == width ? r.begin : NULL;
}

static PetscErrorCode describe_data(const sample *s, int first, const int *lead, table_header *h,
                                    data_start *d)
{
  TRY(profile_columns(s, first, h->columns));
  for (h->width = s->width; h->width > 1 && h->columns[h->width - 1].vacant;) h->width--;
  const bool quoted = first < s->count && s->records[first].first_quoted;
  *d = (data_start){s, first, h->width, quoted || (h->width > 2 && (h->columns[0].counting || lead[0] < 0))};
  return OK;
}

static PetscErrorCode locate(const char *path, const sample *s, bool by_name, table_header *h)
{
  SCRATCH(int, lead, s->width);
  tally_columns(s, lead);
  data_start d;
  const int first = find_data(s, lead);
  if (first == s->count) return refuse("%s: has no rows of numbers", path);
  TRY(describe_data(s, first, lead, h, &d));
  const record *data = &s->records[first], *header = find_header(&d);
  if (!header && data->first_empty && data->numbers == s->width - 1 && first + 1 < s->count) { /* ",0,1,2" */
    TRY(describe_data(s, first + 1, lead, h, &d));
    if (h->columns[0].counting || lead[0] < 0)
      header = data;
    else
      TRY(describe_data(s, first, lead, h, &d));
  }
  if (header && header->numbers && !header->first_empty && !by_name) data = header, header = NULL;
  const int64_t line = 1 + count_bytes(h->head.begin, (header ? header : data)->begin, '\n');
  const bool one_short = header && header->filled == d.filled - 1 && header->fields < s->width;
  if (one_short && !d.row_names)
    return refuse("%s: line %" PRId64 ": the header has %" PRId64 " of the %" PRId64
                  " fields below it; name every column%s",
                  path, line, header->filled, d.filled,
                  d.filled == 2 && s->delimiter == ',' ? ", or use decimal points" : "");
  if (!header && numbers_its_columns(s, data))
    return refuse("%s: line %" PRId64
                  ": 0, 1, 2, ... may be pandas' column names or data; save with header=False, or write 0.0",
                  path, line);
  h->title_lines = (header ? header : data) - s->records;
  h->body = header ? header[1].begin : data->begin;
  return name_columns(s, header ? header->begin : commented_names(s, data, h->width), one_short, h);
}

PetscErrorCode table_header_read(const char *path, bool by_name, table_header *out)
{
  TRY(text_head_read(path, &out->head));
  sample s = {0};
  choose_delimiter(&out->head, &s);
  if (!s.count) return refuse("%s: has no rows of numbers", path);
  out->delimiter = s.delimiter;
  NEW(out->columns, s.width);
  return locate(path, &s, by_name, out);
}

void table_header_destroy(table_header *h)
{
  for (int64_t j = 0; j < h->width; j++) {
    if (!h->columns[j].unnamed) free_scratch(&h->columns[j].name);
    levels_destroy(&h->columns[j].levels);
  }
  free_scratch(&h->columns);
  text_head_destroy(&h->head);
}
