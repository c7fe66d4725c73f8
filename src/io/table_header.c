/* How a table was saved, judged from its first lines: any title, the header, and the data. */
#include "io/ambiguity.h"
#include "io/table.h"

/* For each column, by how many its numbers outnumber its words. */
static void tally_columns(const sample *s, int *lead)
{
  for (const record *r = s->records; r < s->records + s->count; r++)
    for (cursor c = cursor_at(s, r->begin); r->fields == s->width && r->numbers && cursor_advance(&c);)
      lead[c.index] += (c.kind == FIELD_NUMBER) - (c.kind == FIELD_TEXT);
}

static bool is_data(const sample *s, const record *r, const int *lead)
{
  if (!r->words) return true;
  if (r->fields != s->width || !r->numbers) return false;
  int64_t filled = 0;
  for (cursor c = cursor_at(s, r->begin); cursor_advance(&c); filled += c.kind != FIELD_EMPTY)
    if (c.kind == FIELD_TEXT && lead[c.index] > 0) return false;
  return s->width < 5 || filled > 2; /* not "Rows,263,,,," */
}

/* Without any number, the data starts with the second regular record. */
static int find_data(const sample *s, const int *lead)
{
  for (int i = 0; i < s->count; i++)
    if (is_data(s, &s->records[i], lead)) return i;
  int i = 0;
  while (i + 1 < s->count && s->records[i].fields != s->width) i++;
  return i + 1;
}

/* Marks the columns that are vacant or counting in the records from `first` on. */
static PetscErrorCode profile_columns(const sample *s, int first, table_column *columns)
{
  SCRATCH(double, previous, s->width);
  for (int64_t j = 0; j < s->width; j++) columns[j].vacant = columns[j].counting = true, previous[j] = -1;
  for (const record *r = s->records + first; r < s->records + s->count; r++)
    for (cursor c = cursor_at(s, r->begin); cursor_advance(&c) && c.index < s->width;) {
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
         (r->filled == d->filled - 1 && (d->row_names || d->s->dialect.delimiter != ' ') &&
          r->fields < d->s->width);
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
  for (cursor c = cursor_at(s, names); names && cursor_advance(&c) && c.index + shift < s->width;)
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

/* The comment above the data names its columns if it has a word for each, as numpy.savetxt writes them. */
static const char *commented_names(const sample *s, const record *first, int64_t width)
{
  record r = {.begin = first->comment};
  if (r.begin) sample_describe(s, &r);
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

/* What the user says of the first row of numbers. */
typedef enum { UNSAID, IS_HEADER, IS_DATA } first_row_role;

/* The numbers of a header are names, but for a count, or for sizes that do not fill a row. */
static bool is_count(const data_start *d, const record *r)
{
  int64_t rows;
  return r->filled > d->s->width || !can_head(d, r) ||
         (r->integers == r->filled && r->filled < d->filled && !d->row_names) ||
         table_states_count(d->s, r, false, &rows);
}

static PetscErrorCode refuse_ragged(const input_set *set, const char *path, const record *r,
                                    const table_header *h)
{
  return explain_triplets(refuse("%s: line %" PRId64 ": has %" PRId64 " %s the table's %" PRId64
                                 " fields; if it is a count above the data, --header %s leaves it out",
                                 path, h->first_row.line, r->filled,
                                 r->filled < h->width ? "of" : "fields, more than", h->width, set->name),
                          path, h->triplets);
}

static bool is_mixed(const record *r)
{
  return r && r->numbers && r->words && !r->first_empty;
}

static PetscErrorCode refuse_mixed(const input_set *set, const char *path, const sample *s, const record *r,
                                   int64_t line)
{
  cursor c = cursor_at(s, r->begin);
  while (c.kind != FIELD_TEXT && cursor_advance(&c)) continue;
  return refuse("%s: line %" PRId64 ": column %" PRId64
                ": '%.*s' is not a number, though others in the row are; "
                "if it is a header, give --header %s",
                path, line, c.index + 1, FIELD(c.text), set->name);
}

/* Gives the header or NULL, and leaves d->first at the first record of data if there is none. */
static PetscErrorCode find_names(const sample *s, const int *lead, first_row_role said, table_header *h,
                                 data_start *d, const record **header)
{
  const int first = d->first;
  const record *data = &s->records[first];
  *header = find_header(d);
  if (!*header && said != IS_DATA && data->first_empty && data->numbers == s->width - 1 &&
      first + 1 < s->count) { /* ",0,1,2" */
    TRY(describe_data(s, first + 1, lead, h, d));
    if (h->columns[0].counting || lead[0] < 0)
      *header = data;
    else
      TRY(describe_data(s, first, lead, h, d));
  }
  if (said == IS_DATA && is_mixed(*header)) d->first = (int)(*header - s->records), *header = NULL;
  return OK;
}

static PetscErrorCode locate(const input_set *set, const char *path, sample *s, bool by_name,
                             first_row_role said, table_header *h)
{
  SCRATCH(int, lead, s->width);
  tally_columns(s, lead);
  data_start d;
  const int first = find_data(s, lead);
  if (first == s->count) return refuse("%s: has no rows of numbers", path);
  TRY(describe_data(s, first, lead, h, &d));
  const record *header;
  TRY(find_names(s, lead, said, h, &d, &header));
  if (!header && said == IS_HEADER) {
    if (first + 1 == s->count) return refuse("%s: has no rows of numbers below its header", path);
    TRY(describe_data(s, first + 1, lead, h, &d));
    header = &s->records[first];
    if (is_count(&d, header)) {
      h->title_lines += first + 1, s->count -= first + 1;
      memmove(s->records, header + 1, (size_t)s->count * sizeof *header);
      return locate(set, path, s, true, UNSAID, h);
    }
  }
  const record *top = header ? header : &s->records[d.first], *data = top + (header != NULL);
  h->first_row = (row_ambiguity){AMBIGUITY_SLIGHT, .line = 1 + count_bytes(h->head.begin, top->begin, '\n')};
  h->title_lines += top - s->records;
  h->body = data->begin;
  h->triplets = table_holds_triplets(s, (int)(data - s->records));
  if (is_mixed(header) && said == UNSAID && !by_name)
    return refuse_mixed(set, path, s, header, h->first_row.line);
  const bool one_short = header && header->filled == d.filled - 1 && header->fields < s->width;
  if (one_short && !d.row_names)
    return refuse("%s: line %" PRId64 ": the header has %" PRId64 " of the %" PRId64
                  " fields below it; name every column%s",
                  path, h->first_row.line, header->filled, d.filled,
                  d.filled == 2 && s->dialect.delimiter == ',' ? ", or use decimal points or --decimal comma"
                                                               : "");
  if (!header && data->integers == data->filled && data->filled <= 3 &&
      (data->fields < h->width || data->filled > s->width))
    return refuse_ragged(set, path, data, h);
  TRY(name_columns(s, header ? header->begin : commented_names(s, data, h->width), one_short, h));
  TRY(table_assess_marks(s, (int)(data - s->records), h));
  if (header)
    h->first_row.line = 0;
  else
    table_assess_first_row(s, data, h);
  return OK;
}

/* A name is taken to need 32 bytes, the least that malloc gives. */
static double bytes_at_width(const table_header *h, int64_t width)
{
  return (double)(h->head.end - h->head.bytes) + (double)width * (sizeof(table_column) + 32);
}

double table_header_bytes(const table_header *h)
{
  double bytes = bytes_at_width(h, h->width);
  for (int64_t j = 0; j < h->width && !h->borrows_levels; j++)
    if (h->columns[j].levels) bytes += h->columns[j].levels->bytes;
  return bytes;
}

PetscErrorCode table_header_read(const input_set *set, const char *path, bool by_name, table_header *out)
{
  const conventions *given = &set->options.conventions;
  const first_row_role said = file_list_holds(&given->header, set->name)      ? IS_HEADER
                              : file_list_holds(&given->no_header, set->name) ? IS_DATA
                                                                              : UNSAID;
  TRY(text_head_read(path, set->options.budget, &out->head));
  sample s = {0};
  sample_take(&out->head, given, &s);
  if (!s.count) return refuse("%s: has no rows of numbers", path);
  out->dialect = s.dialect;
  TRY(budget_check(set->options.budget, path, (footprint){.each = bytes_at_width(out, s.width)}, 1));
  NEW(out->columns, s.width);
  TRY(locate(set, path, &s, by_name, said, out));
  if (said != UNSAID) out->first_row.level = out->count_level = AMBIGUITY_NONE;
  return OK;
}

void table_header_destroy(table_header *h)
{
  for (int64_t j = 0; j < h->width; j++) {
    if (!h->columns[j].unnamed) free_scratch(&h->columns[j].name);
    if (!h->borrows_levels) levels_destroy(&h->columns[j].levels);
  }
  free_scratch(&h->columns);
  text_head_destroy(&h->head);
}
