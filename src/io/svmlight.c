/* svmlight and LIBSVM: on each line a label, perhaps qid:N, and then index:value with rising indices.
 * The file tells neither its width nor its first index, which is 0 if that occurs, and otherwise 1. */
#include "io/ambiguity.h"
#include "io/text.h"

static bool is_pair(const char *word)
{
  int64_t index;
  const char *stop = parse_digits(word, &index);
  double value;
  if (!strncmp(word, "qid:", 4)) return true;
  return stop > word && *stop == ':' && is_space(*number_parse(stop + 1, stop + strlen(stop), '.', &value));
}

/* By the first line that has a second word. */
static bool recognise(const file_start *start)
{
  for (const char *at = start->bytes; start->text && *at;
       at += strcspn(at, "\r\n"), at += strspn(at, "\r\n")) {
    const char *first = skip_blanks(at), *second = skip_blanks(first + strcspn(first, " \t\r\n"));
    if (*first == '#' || strchr("#\r\n", *second)) continue;
    char word[64] = {0};
    snprintf(word, sizeof word, "%.*s ", (int)min64(60, (int64_t)strcspn(second, " \t\r\n#")), second);
    return is_pair(word);
  }
  return false;
}

typedef struct {
  const input_set *set;
  text_scan scan;
  bool labelled, discard;
  int64_t lowest, end; /* of the indices that are kept */
  sparse_rows rows;
  double *labels;
  int64_t count, entries, row_capacity, capacity;
  int64_t least, most, ignored; /* indices met, and entries past the end */
} contents;

static void contents_destroy(contents *c)
{
  sparse_rows_destroy(&c->rows);
  free_scratch(&c->labels);
}

/* Multi-label files list classes, as in 1,4, or give none. */
static PetscErrorCode take_label(contents *c, const char **at, const char *end, double *label)
{
  const char *word = *at, *stop = number_parse(word, end, '.', label);
  const bool number = stop > word && is_space(*stop) && isfinite(*label);
  if (number) *at = stop;
  if (number && !missing_has_number(&c->set->options.conventions.missing, *label)) return OK;
  *label = NAN;
  if (number || *stop == ':')
    return c->labelled && !c->set->options.dataset.to_predict
               ? refuse_at(&c->scan, word, "the label is missing")
               : OK;
  for (*at = word; is_digit(**at) || **at == ',';) ++*at;
  if (*stop != ',' || !is_space(**at))
    return refuse_at(&c->scan, word, "the label '%.*s' is not a finite number", WORD(word));
  return c->labelled ? refuse_at(&c->scan, word, "'%.*s' lists several labels, and only one can be fitted",
                                 WORD(word))
                     : OK;
}

static PetscErrorCode refuse_pair(contents *c, const char *word, const char *fault)
{
  return refuse_at(&c->scan, word, "'%.*s' %s", WORD(word), fault);
}

static PetscErrorCode take_pairs(contents *c, const char **cursor, const char *end, int64_t *entries)
{
  int32_t *columns = c->rows.columns;
  double *values = c->rows.values;
  const missing_codes *missing = &c->set->options.conventions.missing;
  int64_t previous = -1, k = *entries;
  const char *at = skip_blanks(*cursor);
  if (*at == 'q' && end - at > 4 && !memcmp(at, "qid:", 4)) at = skip_blanks(at + word_length(at));
  while (*at != '\n' && *at != '#') {
    int64_t index;
    const char *colon = parse_digits(at, &index);
    if (colon == at || *colon != ':') return refuse_pair(c, at, "is not index:value");
    const char *stop = number_parse(colon + 1, end, '.', &values[k]);
    if (stop == colon + 1 || !(is_space(*stop) || *stop == '#') || !isfinite(values[k]))
      return refuse_pair(c, at, "has a value that is not a finite number");
    if (missing_has_number(missing, values[k])) return refuse_pair(c, at, "has a value that is missing");
    if (index <= previous) return refuse_pair(c, at, "is out of order: indices must rise along a line");
    if (index >= SPARSE_MAX_COLUMNS)
      return refuse_at(&c->scan, at, "'%.*s' is past the limit of %d for an index", WORD(at),
                       SPARSE_MAX_COLUMNS - 1);
    if (index < c->lowest) return refuse_pair(c, at, "has the index 0, but the fitted file counts from 1");
    if (previous < 0) c->least = min64(c->least, index);
    columns[k] = (int32_t)(previous = index);
    k += index < c->end;
    c->ignored += index >= c->end;
    at = skip_blanks(stop);
  }
  c->most = max64(c->most, previous);
  *entries = k;
  *cursor = *at == '\n' ? at + 1 : next_line(at, end);
  return OK;
}

static PetscErrorCode make_room(contents *c, int64_t bytes)
{
  sparse_rows *rows = &c->rows;
  const int64_t held = rows->count ? rows->offsets[rows->count] : 0;
  if (rows->count + bytes / 2 + 1 > c->row_capacity) {
    c->row_capacity = text_capacity(&c->scan, rows->count, bytes / 2 + 1);
    RESIZE(rows->offsets, c->row_capacity);
    RESIZE(c->labels, c->row_capacity);
    rows->offsets[0] = 0;
  }
  if (held + bytes / 4 + 1 > c->capacity) {
    c->capacity = text_capacity(&c->scan, held, bytes / 4 + 1);
    RESIZE(rows->columns, c->capacity);
    RESIZE(rows->values, c->capacity);
  }
  return OK;
}

static PetscErrorCode parse_lines(text_scan *scan, const char *at, const char *end)
{
  contents *c = scan->context;
  sparse_rows *rows = &c->rows;
  if (c->discard) rows->count = 0;
  TRY(make_room(c, end - at));
  while (at < end) {
    at = skip_blanks(at);
    if (*at == '\n' || *at == '#') {
      at = next_line(at, end);
      continue;
    }
    int64_t *offsets = rows->offsets + rows->count;
    offsets[1] = offsets[0];
    TRY(take_label(c, &at, end, &c->labels[rows->count]));
    TRY(take_pairs(c, &at, end, &offsets[1]));
    c->entries += offsets[1] - offsets[0];
    rows->count++;
    c->count++;
  }
  scan->value_bytes = c->discard ? 0 : (double)(12 * c->entries + 16 * c->count);
  return OK;
}

/* The first line that holds anything, if that is a lone integer: a row of zeros, or a count of the others. */
static const char *find_count(const text_head *head, int64_t *count)
{
  const char *at = head->begin;
  while (at < head->end && strchr("#\n", *skip_blanks(at))) at = next_line(at, head->end);
  return at < head->end && *skip_blanks(parse_digits(skip_blanks(at), count)) == '\n' ? at : NULL;
}

static PetscErrorCode scan_shard(MPI_Comm comm, int64_t shard, void *context)
{
  contents *c = context;
  const char *path = c->set->paths[shard];
  SCOPED(text_head_destroy) text_head head = {0};
  TRY(agree(comm, text_head_read(path, c->scan.budget, &head)));
  const conventions *given = &c->set->options.conventions;
  int64_t stated = 0, rows;
  const int64_t before = c->count;
  const char *line = file_list_holds(&given->no_header, c->set->name) ? NULL : find_count(&head, &stated);
  const bool skip = line && file_list_holds(&given->header, c->set->name);
  TRY(text_run(comm, path, &head, skip ? next_line(line, head.end) : head.begin, &c->scan));
  TRY(sum_counts(comm, c->count - before, NULL, &rows));
  if (!line || skip || stated != rows - 1 || stated < FEW_ROWS) return OK;
  const row_ambiguity first_row = {AMBIGUITY_STRONG, CAUSE_COUNT, 1 + count_bytes(head.begin, line, '\n')};
  return check_first_row(c->set->name, &(input_outline){.first_row = first_row});
}

/* Gives the features, counted from *base, and the labels, unless `features` is NULL. */
static PetscErrorCode read_contents(contents *c, input_outline *out, int *base, local_rows *features,
                                    local_rows *labels)
{
  const input_options *options = &c->set->options;
  const dataset *like = options->dataset.like;
  MPI_Comm comm = c->set->comm;
  c->scan = (text_scan){.parse = parse_lines, .context = c, .budget = options->budget};
  c->discard = !features;
  c->lowest = like ? like->index_base : 0;
  c->end = options->vectors ? 0 : like ? like->index_base + like->outline.n : INT64_MAX;
  c->least = 1;
  c->most = -1;
  TRY(make_room(c, 0));
  TRY(shards_visit(c->set, scan_shard, c));
  int64_t extremes[] = {-c->least, c->most}, sums[] = {c->count, c->entries, c->ignored};
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, extremes, LENGTH(extremes), MPI_INT64_T, MPI_MAX, comm));
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, sums, LENGTH(sums), MPI_INT64_T, MPI_SUM, comm));
  *base = like ? like->index_base : (int)-extremes[0];
  *out = outline_of_matrix(sums[0], like ? like->outline.n : max64(0, extremes[1] + 1 - *base), TIKHO_SPARSE,
                           sums[1]);
  out->labelled = true;
  out->peak.split += sizeof(double) * (double)out->m;
  c->ignored = sums[2];
  if (!features) return OK;
  RESIZE(c->rows.offsets, c->count + 1);
  RESIZE(c->rows.columns, c->entries);
  RESIZE(c->rows.values, c->entries);
  for (int64_t k = 0, count = *base ? c->entries : 0; k < count; k++) c->rows.columns[k]--;
  *features = (local_rows){.sparse = c->rows};
  *labels = (local_rows){.count = c->count, .dense = c->labels};
  c->rows = (sparse_rows){0};
  c->labels = NULL;
  return OK;
}

/* The features; or as a vector, the labels. */
static PetscErrorCode read_matrix(const input_set *set, input_outline *outline, local_rows *rows)
{
  *outline = (input_outline){.storage = TIKHO_SPARSE, .labelled = true};
  if (set->options.depth == READ_HEADERS) return OK;
  SCOPED(contents_destroy) contents c = {.set = set, .labelled = set->options.vectors};
  SCOPED(local_rows_destroy) local_rows other = {0};
  const bool labels = rows && c.labelled;
  TRY(read_contents(&c, outline, &(int){0}, labels ? &other : rows, labels ? rows : &other));
  if (c.labelled) *outline = outline_of_matrix(outline->m, 1, TIKHO_DENSE, outline->m);
  return OK;
}

static PetscErrorCode read_dataset(const input_set *set, dataset *d, local_rows *A, local_rows *B)
{
  const dataset_options *o = &set->options.dataset;
  if (!o->like && (o->targets || o->features || o->drop || o->categorical))
    return refuse(
        "%s: an svmlight file has no named columns for --target, --features, --drop or --categorical",
        set->name);
  if (o->like && o->like->features)
    return refuse("%s: is an svmlight file, but the fit was to a table", set->name);
  SCOPED(contents_destroy) contents c = {.set = set, .labelled = true};
  TRY(read_contents(&c, &d->outline, &d->index_base, set->options.depth == READ_SIZES ? NULL : A, B));
  d->outline.kept = d->outline.peak;
  d->target_count = 1;
  NEW(d->target_names, 1);
  TRY(PetscStrallocpy("label", &d->target_names[0]));
  if (!c.ignored) return OK;
  return append_text(&d->notes, "left out %" PRId64 " entries of features that the fit never saw\n",
                     c.ignored);
}

const file_format svmlight_format = {.name = "svmlight",
                                     .summary = "svmlight or LIBSVM",
                                     .recognise = recognise,
                                     .read = read_matrix,
                                     .read_dataset = read_dataset};
