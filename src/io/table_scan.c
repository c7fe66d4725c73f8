/* The rows of a table, as numbers. */
#include "io/table.h"

/* Kinds of evidence for the decimal mark, in a file where either could be meant. */
enum { POINT, SURE_POINT, COMMA, SURE_COMMA, MARK_KINDS }; /* sure: it cannot stand between thousands */

typedef struct {
  const input_set *set;
  table *t;
  text_scan scan;
  field *categories; /* of the current row, by slot */
  char *level;

  /* of the current file */
  const table_header *header;
  char delimiter, mark;
  missing_codes missing;
  bool settled; /* numbers with `mark` tell nothing new */
  bool open_quote;
  int64_t first_line[MARK_KINDS]; /* on this process, or -1 */
} scanner;

static void scanner_destroy(scanner *s)
{
  free_scratch(&s->categories);
  free_scratch(&s->level);
}

static void note_mark(scanner *s, field f)
{
  const char *mark = field_mark(f);
  if (!mark || s->header->dialect.decimal) return;
  const bool comma = *mark == ',',
             ambiguous = comma ? s->header->ambiguous_comma : s->header->ambiguous_point;
  const int kind = comma ? COMMA : POINT, sure = kind + 1;
  for (int k = kind; k <= (ambiguous && field_is_grouped(f, mark) ? kind : sure); k++)
    if (s->first_line[k] < 0) s->first_line[k] = text_line(&s->scan, f.begin);
  s->mark = *mark;
  s->settled = s->first_line[sure] >= 0;
}

static PetscErrorCode check_marks(MPI_Comm comm, const char *path, const scanner *s)
{
  int64_t line[MARK_KINDS];
  for (int k = 0; k < MARK_KINDS; k++)
    line[k] = s->first_line[k] < 0 ? INT64_MAX : s->scan.first_line + s->first_line[k];
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, line, MARK_KINDS, MPI_INT64_T, MPI_MIN, comm));
  if (line[COMMA] < INT64_MAX && line[POINT] < INT64_MAX)
    return refuse("%s: line %" PRId64 " has a number with a comma, and line %" PRId64
                  " one with a point; if one of them stands between thousands, name the other with --decimal",
                  path, line[COMMA], line[POINT]);
  const int kind = line[COMMA] < INT64_MAX ? COMMA : POINT;
  if (line[kind] == INT64_MAX || line[kind + 1] < INT64_MAX) return OK;
  const char *own = kind == COMMA ? "comma" : "point", *other = kind == COMMA ? "point" : "comma";
  return refuse("%s: line %" PRId64 ": the %s in a number like 1%c234 may stand between thousands; "
                "if so give --decimal %s, and if not, --decimal %s",
                path, line[kind], own, kind == COMMA ? ',' : '.', other, own);
}

static PetscErrorCode refuse_field(scanner *s, const table_column *c, field f, field_kind kind)
{
  char column[200];
  snprintf(column, sizeof column, c->unnamed ? "column %.100s" : "column '%.100s'", c->name);
  const bool advise = s->t->has_options;
  if (kind == FIELD_NUMBER)
    return refuse_at(&s->scan, f.begin, "%s: '%.*s' is not a finite number", column, FIELD(f));
  if (kind != FIELD_TEXT)
    return refuse_at(&s->scan, f.begin, "%s: the value is missing%s%.*s%s%s", column,
                     kind == FIELD_EMPTY ? "" : " (", FIELD(f), kind == FIELD_EMPTY ? "" : ")",
                     advise ? "; --drop-missing leaves such rows out" : "");
  const char *digit = f.begin + (*f.begin == '-');
  if (advise && c->role == COLUMN_NUMBER && !is_digit(*digit))
    return refuse_at(&s->scan, f.begin,
                     "%s: '%.*s' is not a number; if the column is text, name it in --categorical or --drop",
                     column, FIELD(f));
  return refuse_at(
      &s->scan, f.begin,
      "%s: '%.*s' is not a number; numbers have no units, and marks between thousands %s%s", column, FIELD(f),
      s->header->dialect.decimal ? "only before three digits" : "need --decimal",
      advise && c->role == COLUMN_NUMBER ? "; a column of text needs --categorical or --drop" : "");
}

static PetscErrorCode take_field(scanner *s, const table_column *c, field f, double *value, bool *missing)
{
  const table *t = s->t;
  field_kind kind = field_classify(f, &s->header->dialect, value);
  const bool coded = kind == FIELD_NUMBER ? missing_has_number(&s->missing, *value)
                                          : missing_has_word(&s->missing, f.begin, f.end);
  if (coded) kind = FIELD_MISSING;
  if (kind == FIELD_EMPTY ||
      (kind == FIELD_MISSING && (coded || c->role != COLUMN_CATEGORY || *f.begin != '-'))) {
    *value = NAN;
    if (c->role == COLUMN_TARGET && t->allow_missing_targets) return OK;
    *missing = true;
    return t->drop_missing ? OK : refuse_field(s, c, f, kind);
  }
  if (c->role == COLUMN_CATEGORY) {
    s->categories[c->slot] = f;
    return OK;
  }
  if (kind == FIELD_TEXT || !is_allowed(*value, t->allow_infinite)) return refuse_field(s, c, f, kind);
  note_mark(s, f);
  return OK;
}

/* 1, 1.0 and 1,0 are one level. */
static PetscErrorCode name_level(scanner *s, field f)
{
  double value;
  if (field_classify(f, &s->header->dialect, &value) != FIELD_NUMBER || !(fabs(value) < 1e15))
    return field_text(f, &s->level);
  RESIZE(s->level, 32);
  snprintf(s->level, 32, "%.15g", value + 0.0);
  return OK;
}

/* Only the rows that are kept bring levels. */
static PetscErrorCode take_categories(scanner *s, double *row)
{
  const table_header *h = &s->t->header;
  for (const table_column *c = h->columns; c < h->columns + h->width; c++) {
    if (!c->levels) continue;
    const field f = s->categories[c->slot];
    TRY(name_level(s, f));
    int index = levels_find(c->levels, s->level);
    if (index < 0 && !h->borrows_levels) TRY(levels_add(c->levels, s->level, &index));
    row[c->slot] = index;
    if (index < 0)
      return refuse_at(&s->scan, f.begin, "column '%s': the fit has no category '%.*s'", c->name, FIELD(f));
  }
  return OK;
}

static __attribute__((noinline)) bool needs_attention(const scanner *s, const char *begin, const char *end,
                                                      double value)
{
  return (!s->settled && memchr(begin, s->mark, (size_t)(end - begin))) ||
         missing_has_number(&s->missing, value);
}

/* The common case: a bare, finite number. */
static inline bool take_plain_number(const scanner *s, const char **at, const char *end, double *value,
                                     bool *last)
{
  const char *begin = skip_padding(*at, s->delimiter), *stop = number_parse(begin, end, s->mark, value);
  if (stop == begin || !isfinite(*value)) return false;
  if (PetscUnlikely(!s->settled || s->missing.count) && needs_attention(s, begin, stop, *value)) return false;
  const char *next = field_finish(stop, s->delimiter, last);
  if (next) *at = next;
  return next != NULL;
}

static PetscErrorCode take_record(scanner *s, const char **at, const char *end, double *features,
                                  double *targets, bool *missing)
{
  static const table_column beyond = {.role = COLUMN_VACANT};
  const table_header *h = &s->t->header;
  const char *start = *at;
  int64_t j = 0;
  for (bool last = false; !last; j++) {
    const table_column *c = j < h->width ? &h->columns[j] : &beyond;
    double *value = (c->role == COLUMN_TARGET ? targets : features) + c->slot;
    if ((c->role == COLUMN_NUMBER || c->role == COLUMN_TARGET) && take_plain_number(s, at, end, value, &last))
      continue;
    field f;
    s->open_quote = !field_next(at, end, s->delimiter, &f, &last);
    if (s->open_quote) return refuse_at(&s->scan, *at, "the quotes of field %" PRId64 " do not close", j + 1);
    if (c == &beyond && f.begin < f.end)
      return refuse_at(&s->scan, start, "has more than the table's %" PRId64 " fields: '%.*s'", h->width,
                       FIELD(f));
    if (c->role == COLUMN_VACANT && f.begin < f.end)
      return refuse_at(&s->scan, start, "column %" PRId64 " has no name, but holds '%.*s'", j + 1, FIELD(f));
    if (c->role != COLUMN_VACANT && c->role != COLUMN_IGNORED) TRY(take_field(s, c, f, value, missing));
  }
  return j >= h->width
             ? OK
             : refuse_at(&s->scan, start, "has %" PRId64 " of the table's %" PRId64 " fields", j, h->width);
}

static PetscErrorCode make_room(scanner *s)
{
  table *t = s->t;
  t->capacity = t->discard ? 1 : text_capacity(&s->scan, t->count, 1 + (1 << 17) / t->header.width);
  RESIZE(t->features, t->capacity * t->slots);
  RESIZE(t->values, t->capacity * t->targets);
  RESIZE(t->kept, t->drop_missing ? t->capacity : 0);
  return OK;
}

static PetscErrorCode parse_records(text_scan *scan, const char *at, const char *end)
{
  scanner *s = scan->context;
  table *t = s->t;
  while (at < end) {
    if (!is_digit(*at) && (line_is_empty(at, s->delimiter) || line_is_comment(at, s->delimiter))) {
      at = next_line(at, end);
      continue;
    }
    const int64_t row = t->discard ? 0 : t->count;
    if (row == t->capacity) TRY(make_room(s));
    bool missing = false;
    TRY(take_record(s, &at, end, t->features + row * t->slots, t->values + row * t->targets, &missing));
    if (!missing && s->categories) TRY(take_categories(s, t->features + row * t->slots));
    if (t->drop_missing) t->kept[row] = (double)t->seen;
    t->seen++;
    t->count += !missing;
  }
  scan->budget.used = s->set->options.budget.used + table_header_bytes(&t->header);
  scan->value_bytes = t->discard ? 0 : table_value_bytes(t, t->count);
  return OK;
}

static PetscErrorCode read_later_header(const scanner *s, const char *path, table_header *h)
{
  const table_header *first = &s->t->header;
  TRY(table_header_read(s->set, path, s->t->has_options, h));
  bool same = h->width == first->width;
  for (int64_t j = 0; same && h->named && j < h->width; j++)
    same = !strcmp(h->columns[j].name, first->columns[j].name);
  return same ? OK : refuse("%s: its columns are not those of %s", path, s->set->paths[0]);
}

static PetscErrorCode scan_shard(MPI_Comm comm, int64_t shard, void *context)
{
  scanner *s = context;
  const char *path = s->set->paths[shard];
  SCOPED(table_header_destroy) table_header later = {0};
  if (shard) TRY(agree(comm, read_later_header(s, path, &later)));
  const table_header *h = shard ? &later : &s->t->header;
  const dialect *d = &h->dialect;
  s->header = h, s->delimiter = d->delimiter, s->missing = *d->missing;
  /* A decimal mark that also delimits is one only between quotes, so a bare number then has none. */
  s->mark = !d->decimal ? '.' : d->decimal == d->delimiter ? '\0' : d->decimal;
  s->settled = d->decimal || (d->delimiter == ',' && !h->ambiguous_point);
  for (int k = 0; k < MARK_KINDS; k++) s->first_line[k] = -1;
  TRY(text_run(comm, path, &h->head, h->body, &s->scan));
  if (!shard) s->t->first_shard_rows = s->t->seen;
  return check_marks(comm, path, s);
}

/* Forgets the rows that were read, and the levels that they brought. */
static PetscErrorCode start_afresh(scanner *s)
{
  table *t = s->t;
  t->seen = t->count = t->first_shard_rows = 0;
  s->scan.bytes_done = 0;
  for (table_column *c = t->header.columns; c < t->header.columns + t->header.width; c++) {
    if (c->role != COLUMN_CATEGORY) continue;
    if (!s->categories) NEW(s->categories, t->slots);
    if (t->header.borrows_levels) continue;
    levels_destroy(&c->levels);
    NEW(c->levels, 1);
  }
  return OK;
}

PetscErrorCode table_scan(const input_set *set, table *t)
{
  SCOPED(scanner_destroy)
  scanner s = {
      .set = set, .t = t, .scan = {.parse = parse_records, .context = &s, .budget = set->options.budget}};
  TRY(start_afresh(&s));
  PetscErrorCode outcome = shards_visit(set, scan_shard, &s);
  /* A quoted field may hold line ends, and then only a reader who starts at the top can tell records apart.
   */
  int64_t cut = 0;
  if (outcome == TIKHO_ERR_INPUT) TRY(sum_counts(set->comm, s.open_quote, NULL, &cut));
  if (cut) {
    s.scan.quoted = true;
    TRY(start_afresh(&s));
    outcome = shards_visit(set, scan_shard, &s);
  }
  return outcome ? outcome : sum_counts(set->comm, t->first_shard_rows, NULL, &t->first_shard_rows);
}

void table_close(table *t)
{
  table_header_destroy(&t->header);
  free_scratch(&t->notes);
  free_scratch(&t->features);
  free_scratch(&t->values);
  free_scratch(&t->kept);
}
