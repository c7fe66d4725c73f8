/* Matrix Market: a banner, comments, a line of sizes, and then an entry on each line. */
#include "io/text.h"

#include <fnmatch.h>
#include <strings.h>

typedef struct {
  bool vector, coordinate, pattern, integer;
  int mirror; /* the sign with which an entry is repeated across the diagonal, or 0 */
  int64_t m, n, lines;
  char place[600]; /* the file and the line of sizes */
  const char *body;
} header;

/* Without its banner, a file of entries would pass for a table. The name tells only where the text starts as
 * this format does: with a comment, or with two or three sizes. */
static bool recognise(const file_start *start)
{
  if (!start->text) return false;
  if (strcasestr(start->bytes, "%MatrixMarket")) return true;
  if (fnmatch("*.mtx?(.*([!/]))", start->path, FNM_CASEFOLD | FNM_EXTMATCH)) return false;
  const char *at = start->bytes + strspn(start->bytes, " \t\r\n");
  int sizes = 0;
  for (; is_digit(*at); sizes++) at = skip_blanks(at + strspn(at, "0123456789"));
  return sizes ? (sizes == 2 || sizes == 3) && strchr("\r\n", *at) : *at == '%';
}

/* Takes the next word of the banner, which must be one of the NULL-ended choices. */
static PetscErrorCode keyword(const char **at, const char *what, const char *const *choices, int *choice)
{
  const char *word = skip_blanks(*at);
  const int length = word_length(word);
  *at = word + length;
  for (*choice = 0; choices[*choice]; ++*choice)
    if ((int)strlen(choices[*choice]) == length && !strncasecmp(word, choices[*choice], (size_t)length))
      return OK;
  if (!length) return refuse("the banner ends before its %s", what);
  return refuse("'%.*s' is not a Matrix Market %s", WORD(word), what);
}

static PetscErrorCode parse_banner(const char *at, header *h)
{
  static const char *const banners[] = {"%%MatrixMarket", "%MatrixMarket", NULL};
  static const char *const objects[] = {"matrix", "vector", NULL}, *const layouts[] = {"array", "coordinate",
                                                                                       NULL};
  static const char *const fields[] = {"complex", "pattern",          "real", "double",
                                       "integer", "unsigned-integer", NULL};
  static const char *const symmetries[] = {"skew-symmetric", "general", "symmetric", "hermitian", NULL};
  int banner, object, arrangement, field, symmetry;
  TRY(keyword(&at, "banner", banners, &banner));
  TRY(keyword(&at, "object", objects, &object));
  TRY(keyword(&at, "format", layouts, &arrangement));
  TRY(keyword(&at, "field", fields, &field));
  TRY(keyword(&at, "symmetry", symmetries, &symmetry));
  *h = (header){.vector = object == 1,
                .coordinate = arrangement == 1,
                .pattern = field == 1,
                .integer = field >= 4,
                .mirror = symmetry > 1 ? 1 : symmetry - 1};
  if (field == 0) return refuse("complex values are not supported");
  if (h->pattern && !h->coordinate) return refuse("an array cannot be a pattern");
  return h->vector && h->mirror ? refuse("a vector cannot have a symmetry") : OK;
}

static PetscErrorCode parse_sizes(const char *at, header *h)
{
  int64_t *sizes[] = {&h->m, h->vector ? NULL : &h->n, h->coordinate ? &h->lines : NULL};
  static const char *const names[] = {"rows", "columns", "entries"};
  h->n = 1;
  for (int k = 0; k < LENGTH(sizes); k++) {
    if (!sizes[k]) continue;
    const char *word = skip_blanks(at);
    if (*word == '\n') return refuse("the number of %s is missing", names[k]);
    at = parse_digits(word, sizes[k]);
    if (!is_space(*at)) return refuse("'%.*s' is not a valid number of %s", WORD(word), names[k]);
  }
  at = skip_blanks(at);
  if (*at != '\n') return refuse("'%.*s' follows the sizes", WORD(at));
  return h->mirror && h->m != h->n ? refuse("a matrix with a symmetry must be square") : OK;
}

/* Leaves *at on the line that is at fault, or on the line of sizes. */
static PetscErrorCode parse_header(const text_head *head, const char **at, header *h)
{
  while (*at < head->end && *skip_blanks(*at) == '\n') *at = next_line(*at, head->end);
  if (*at == head->end) return refuse("the banner is missing");
  TRY(parse_banner(*at, h));
  while (*at < head->end && (*skip_blanks(*at) == '%' || *skip_blanks(*at) == '\n'))
    *at = next_line(*at, head->end);
  if (*at == head->end) return refuse("the file ends before its line of sizes");
  h->body = next_line(*at, head->end);
  return parse_sizes(*at, h);
}

static PetscErrorCode read_header(const input_set *set, const char *path, text_head *head, header *h)
{
  TRY(text_head_read(path, set->options.budget, head));
  const int64_t size = head->file_size;
  const char *at = head->begin;
  const PetscErrorCode outcome = parse_header(head, &at, h);
  snprintf(h->place, sizeof h->place, "%s: line %" PRId64, path, 1 + count_bytes(head->begin, at, '\n'));
  if (outcome) return refuse("%s: %s", h->place, tikho_message());
  TRY(entries_check_size(h->place, h->m, h->n));
  if (!h->coordinate) h->lines = h->mirror ? h->n * (h->n + h->mirror) / 2 : h->m * h->n;
  if (head->plain && h->lines > size / (h->coordinate && !h->vector ? 4 : 2))
    return refuse("%s: promises %" PRId64 " entries, more than the file's %" PRId64
                  " bytes can hold: it is truncated",
                  h->place, h->lines, size);
  return OK;
}

typedef struct {
  header h;
  bool allow_infinite;
  missing_codes missing;
  entry *entries; /* of a coordinate file */
  double *values; /* of an array */
  int64_t lines, count, capacity;
  int64_t row, column, sent; /* how far an array's values have been placed */
} contents;

static void contents_destroy(contents *c)
{
  free_scratch(&c->entries);
  free_scratch(&c->values);
}

static inline PetscErrorCode take_index(text_scan *scan, const char **at, const char *end, const char *what,
                                        int64_t size, int32_t *index)
{
  const char *word = *at;
  int64_t value;
  const char *stop = parse_short_digits(word, end, &value);
  if (value < 1 || value > size || !is_space(*stop)) {
    if (*word == '\n') return refuse_at(scan, word, "the line ends before its %s", what);
    return refuse_at(scan, word, "the %s '%.*s' is not an integer from 1 to %" PRId64, what, WORD(word),
                     size);
  }
  *index = (int32_t)(value - 1);
  *at = skip_blanks(stop);
  return OK;
}

static inline PetscErrorCode take_value(text_scan *scan, const char **at, const char *end, double *value)
{
  const contents *c = scan->context;
  const char *word = *at, *stop = number_parse(word, end, '.', value);
  if (*word == '\n') return refuse_at(scan, word, "the line ends before its value");
  if (!is_space(*stop)) return refuse_at(scan, word, "'%.*s' is not a number", WORD(word));
  if (!is_allowed(*value, c->allow_infinite))
    return refuse_at(scan, word, "'%.*s' is not a finite number", WORD(word));
  if (missing_has_number(&c->missing, *value))
    return refuse_at(scan, word, "the value is missing (%.*s)", WORD(word));
  if (c->h.integer && fabs(*value) > 0x1p64)
    return refuse_at(scan, word, "'%.*s' overflows 64 bits", WORD(word));
  *at = skip_blanks(stop);
  return OK;
}

static inline PetscErrorCode take_entry(text_scan *scan, const char **at, const char *end)
{
  contents *c = scan->context;
  const header *h = &c->h;
  if (!h->coordinate) return take_value(scan, at, end, &c->values[c->count++]);
  entry *e = &c->entries[c->count++];
  *e = (entry){.value = 1};
  TRY(take_index(scan, at, end, "row", h->m, &e->row));
  if (!h->vector) TRY(take_index(scan, at, end, "column", h->n, &e->column));
  if (!h->pattern) TRY(take_value(scan, at, end, &e->value));
  if (h->mirror && e->row != e->column)
    c->entries[c->count++] = (entry){e->column, e->row, h->mirror * e->value};
  return OK;
}

static PetscErrorCode parse_lines(text_scan *scan, const char *at, const char *end)
{
  contents *c = scan->context;
  const int64_t most = (end - at) / 2;
  if (c->count + most > c->capacity) {
    c->capacity = text_capacity(scan, c->count, most);
    RESIZE(c->entries, c->h.coordinate ? c->capacity : 0);
    RESIZE(c->values, c->h.coordinate ? 0 : c->capacity);
  }
  while (at < end) {
    at = skip_blanks(at);
    if (*at == '\n' || *at == '%') {
      at = next_line(at, end);
      continue;
    }
    TRY(take_entry(scan, &at, end));
    if (*at != '\n') return refuse_at(scan, at, "'%.*s' follows a complete entry", WORD(at));
    at++;
    c->lines++;
  }
  scan->value_bytes = (double)c->count * (c->h.coordinate ? sizeof(entry) : sizeof(double));
  return OK;
}

/* An array lists its columns in turn; with a symmetry, from the diagonal or from below it. */
static void skip_positions(contents *c, int64_t count)
{
  for (c->row += count; c->row >= c->h.m && c->column < c->h.n;) {
    c->column++;
    c->row += (c->h.mirror ? c->column + (c->h.mirror < 0) : 0) - c->h.m;
  }
}

static int place_values(void *context, entry *batch)
{
  contents *c = context;
  int count = 0;
  for (; c->sent < c->count && count + 2 <= ENTRY_BATCH; skip_positions(c, 1)) {
    const entry e = batch[count++] = (entry){(int32_t)c->row, (int32_t)c->column, c->values[c->sent++]};
    if (c->h.mirror && e.row != e.column) batch[count++] = (entry){e.column, e.row, c->h.mirror * e.value};
  }
  return count;
}

static PetscErrorCode read_file(MPI_Comm comm, const input_set *set, const char *path, input_outline *outline,
                                local_rows *rows)
{
  SCOPED(text_head_destroy) text_head head = {0};
  SCOPED(contents_destroy)
  contents c = {.allow_infinite = set->options.allow_infinite, .missing = set->options.conventions.missing};
  const header *h = &c.h;
  TRY(agree(comm, read_header(set, path, &head, &c.h)));
  const int64_t count = h->coordinate ? h->lines * (h->mirror ? 2 : 1) : h->m * h->n;
  *outline = outline_of_matrix(h->m, h->n, h->coordinate ? TIKHO_SPARSE : TIKHO_DENSE, count);
  outline->peak.split += h->coordinate ? sizeof(entry) * (double)count : sizeof(double) * (double)h->lines;
  if (!rows) return OK;

  TRY(check_load(comm, set, h->place, outline->peak));
  text_scan scan = {.parse = parse_lines, .context = &c, .budget = set->options.budget};
  TRY(text_run(comm, path, &head, h->body, &scan));
  int64_t before, lines;
  TRY(sum_counts(comm, c.lines, &before, &lines));
  if (lines != h->lines)
    return refuse("%s: promises %" PRId64 " entries, but the file holds %" PRId64 "%s", h->place, h->lines,
                  lines, lines < h->lines ? ": it is truncated" : "");
  if (h->coordinate) return entries_to_sparse(comm, h->m, c.entries, c.count, rows);
  if (c.count) skip_positions(&c, before + (h->mirror < 0));
  return entries_to_dense(comm, h->m, h->n, place_values, &c, rows);
}

static PetscErrorCode read_set(const input_set *set, input_outline *outline, local_rows *rows)
{
  return shards_concatenate(set, read_file, outline, rows, NULL);
}

static PetscErrorCode describe(const input_set *set, char **text)
{
  SCOPED(text_head_destroy) text_head head = {0};
  header h = {0};
  TRY(agree(set->comm, read_header(set, set->paths[0], &head, &h)));
  static const char *const symmetries[] = {", skew-symmetric", "", ", symmetric"};
  TRY(append_text(text, "type       %s%s\n",
                  h.pattern   ? "pattern"
                  : h.integer ? "integer"
                              : "real",
                  symmetries[h.mirror + 1]));
  return h.coordinate ? append_text(text, "listed     %" PRId64 " entries\n", h.lines) : OK;
}

const file_format mtx_format = {.name = "mtx",
                                .summary = "Matrix Market",
                                .recognise = recognise,
                                .read = read_set,
                                .describe = describe};
