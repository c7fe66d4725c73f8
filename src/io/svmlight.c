/* svmlight and LIBSVM: on each line a label, perhaps qid:N, and then index:value with rising indices.
 * The file tells neither its width nor its first index, which is 0 if that occurs, and otherwise 1. */
#include "io/dataset.h"
#include "io/doubt.h"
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
  const dataset_request *request; /* NULL when only the features are wanted */
  text_scan scan;
  bool labelled, discard;
  int64_t lowest, end; /* of the indices that are kept */
  portion rows;
  double *labels;
  int64_t count, entries, row_capacity, capacity;
  int64_t least, most, ignored; /* indices met, and entries past the end */
} contents;

static void contents_destroy(contents *c)
{
  portion_destroy(&c->rows);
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
    return c->labelled && !(c->request && c->request->to_predict)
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
  int32_t *columns = c->rows.sparse.columns;
  double *values = c->rows.sparse.values;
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
  sparse_rows *rows = &c->rows.sparse;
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
  sparse_rows *rows = &c->rows.sparse;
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
    rows->count++, c->count++;
  }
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
  TRY(agree(comm, text_head_read(path, &head)));
  if (!c->discard) TRY(check_memory(comm, path, 12 * text_estimate(&head, ':')));
  const conventions *given = &c->set->options.conventions;
  int64_t stated = 0, rows;
  const int64_t before = c->count;
  const char *line = file_list_holds(&given->no_header, c->set->name) ? NULL : find_count(&head, &stated);
  const bool skip = line && file_list_holds(&given->header, c->set->name);
  TRY(text_run(comm, path, &head, skip ? next_line(line, head.end) : head.begin, &c->scan));
  TRY(sum_counts(comm, c->count - before, NULL, &rows));
  if (!line || skip || stated != rows - 1 || stated < FEW_ROWS) return OK;
  const row_doubt doubt = {DOUBT_STRONG, CAUSE_COUNT, 1 + count_bytes(head.begin, line, '\n')};
  return doubt_check(c->set->name, &(input_outline){.doubt = doubt});
}

/* Leaves the features in c->rows, counted from *base. */
static PetscErrorCode read_contents(contents *c, input_outline *out, int *base)
{
  const dataset *like = c->request ? c->request->like : NULL;
  MPI_Comm comm = c->set->comm;
  c->scan = (text_scan){.parse = parse_lines, .context = c};
  c->lowest = like ? like->index_base : 0, c->end = like ? like->index_base + like->feature_count : INT64_MAX;
  c->least = 1, c->most = -1;
  TRY(make_room(c, 0));
  TRY(shards_visit(c->set, scan_shard, c));
  int64_t extremes[] = {-c->least, c->most};
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, extremes, 2, MPI_INT64_T, MPI_MAX, comm));
  *base = like ? like->index_base : (int)-extremes[0];
  *out = (input_outline){.format = svmlight_format.name,
                         .n = like ? like->feature_count : max64(0, extremes[1] + 1 - *base),
                         .storage = TIKHO_SPARSE,
                         .labelled = true};
  TRY(sum_counts(comm, c->count, NULL, &out->m));
  TRY(sum_counts(comm, c->entries, NULL, &out->nonzeros));
  out->load_bytes = 12 * (double)out->nonzeros + 16 * (double)out->m;
  if (c->discard) return OK;
  sparse_rows *rows = &c->rows.sparse;
  c->rows.count = rows->count;
  RESIZE(rows->offsets, rows->count + 1);
  RESIZE(rows->columns, c->entries);
  RESIZE(rows->values, c->entries);
  for (int64_t k = 0, count = *base ? c->entries : 0; k < count; k++) rows->columns[k]--;
  return OK;
}

static portion take_labels(contents *c)
{
  const portion labels = {.count = c->count, .dense = c->labels};
  c->labels = NULL;
  return labels;
}

/* The features; or as a vector, the labels. */
static PetscErrorCode read_matrix(const input_set *set, input_outline *outline, portion *rows)
{
  *outline = (input_outline){.storage = TIKHO_SPARSE, .labelled = true};
  if (!rows && set->options.headers_only) return OK;
  SCOPED(contents_destroy) contents c = {.set = set, .labelled = set->options.vectors, .discard = !rows};
  int base;
  TRY(read_contents(&c, outline, &base));
  if (c.labelled) outline->n = 1, outline->nonzeros = outline->m, outline->storage = TIKHO_DENSE;
  if (rows && c.labelled) *rows = take_labels(&c);
  if (rows && !c.labelled) *rows = c.rows, c.rows = (portion){0};
  return OK;
}

const file_format svmlight_format = {
    .name = "svmlight", .summary = "svmlight or LIBSVM", .recognise = recognise, .read = read_matrix};

PetscErrorCode svmlight_dataset(const input_set *set, const dataset_request *request, input_outline *outline,
                                dataset *d)
{
  const table_options *o = &request->options;
  if (!request->like && (o->targets || o->features || o->drop || o->categorical))
    return refuse(
        "%s: an svmlight file has no named columns for --target, --features, --drop or --categorical",
        set->name);
  if (request->like && request->like->features)
    return refuse("%s: is an svmlight file, but the fit was to a table", set->name);
  SCOPED(contents_destroy)
  contents c = {.set = set, .request = request, .labelled = true, .discard = request->probe};
  TRY(read_contents(&c, outline, &d->index_base));
  TRY(check_not_empty(set, outline));
  d->feature_count = outline->n, d->file_rows = outline->m, d->target_count = 1;
  NEW(d->target_names, 1);
  TRY(PetscStrallocpy("label", &d->target_names[0]));
  if (request->probe) return OK;
  TRY(sum_counts(set->comm, c.ignored, NULL, &c.ignored));
  if (c.ignored)
    TRY(append_text(&d->notes, "left out %" PRId64 " entries of features that the fit never saw\n",
                    c.ignored));
  SCOPED(portion_destroy) portion labels = take_labels(&c);
  TRY(portion_to_matrix(set->comm, &labels, TIKHO_DENSE, 1, &d->B));
  return portion_to_matrix(set->comm, &c.rows, TIKHO_SPARSE, outline->n, &d->A);
}
