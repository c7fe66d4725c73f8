/* CSV, TSV and plain columns, as a matrix or as a dataset. */
#include "io/table.h"

#include "io/dataset.h"
#include "io/doubt.h"

static bool recognise(const file_start *start)
{
  return start->text;
}

static PetscErrorCode read_header(const input_set *set, table *t)
{
  TRY(agree(set->comm, table_header_read(set, set->paths[0], t->has_options, &t->header)));
  const int64_t lines = t->header.title_lines;
  return lines ? append_text(&t->notes, "skipped %" PRId64 " line%s above the table\n", lines,
                             lines > 1 ? "s" : "")
               : OK;
}

static PetscErrorCode outline_table(const input_set *set, const table *t, int64_t n, input_outline *out)
{
  const table_header *h = &t->header;
  *out = (input_outline){.format = table_format.name,
                         .n = n,
                         .storage = TIKHO_DENSE,
                         .table = h->named,
                         .fields = h->width,
                         .triplets = h->triplets,
                         .doubt = h->doubt};
  if (h->count_level != DOUBT_NONE && h->stated_rows == t->first_shard_rows - 1 && h->stated_rows)
    out->doubt = (row_doubt){h->count_level > h->doubt.level ? h->count_level : h->doubt.level, CAUSE_COUNT,
                             h->doubt.line};
  TRY(sum_counts(set->comm, t->count, NULL, &out->m));
  out->nonzeros = out->m * n;
  out->load_bytes = 8 * (double)out->m * (double)(n + (n == t->slots ? 0 : t->slots));
  return OK;
}

static PetscErrorCode read_matrix(const input_set *set, input_outline *outline, portion *rows)
{
  /* A probe cannot know whether the table will be read by name, and must not refuse one that can be. */
  SCOPED(table_close)
  table t = {.allow_infinite = set->options.allow_infinite, .discard = !rows, .has_options = !rows};
  TRY(read_header(set, &t));
  if (!rows && set->options.headers_only) return outline_table(set, &t, 0, outline);
  TRY(table_plan_matrix(&t));
  for (int64_t j = 0; !rows && j < t.header.width; j++) t.header.columns[j].role = COLUMN_IGNORED;
  TRY(table_scan(set, &t));
  TRY(outline_table(set, &t, t.slots, outline));
  for (char *rest = t.notes; rest && *rest;) outline_note(outline, "%s", strsep(&rest, "\n"));
  if (rows && !set->options.vouched) TRY(doubt_check(set->name, outline));
  if (rows) *rows = (portion){.count = t.count, .dense = t.features}, t.features = NULL;
  return OK;
}

static PetscErrorCode describe(const input_set *set, char **text)
{
  SCOPED(table_close) table t = {.has_options = true};
  TRY(read_header(set, &t));
  const table_header *h = &t.header;
  const char delimiter[] = {'\'', h->dialect.delimiter, '\'', 0};
  TRY(append_text(text, "delimiter  %s\ncolumns    ",
                  h->dialect.delimiter == ' '    ? "spaces"
                  : h->dialect.delimiter == '\t' ? "tabs"
                                                 : delimiter));
  for (int64_t j = 0; h->named && j < h->width; j++) {
    if (h->width > 200 && j == 100) TRY(append_text(text, ", ..."));
    if (j < 100 || j >= h->width - 100) TRY(append_text(text, "%s%s", j ? ", " : "", h->columns[j].name));
  }
  TRY(append_text(text, h->named ? "\n" : "no header: 1 to %" PRId64 "\n", h->width));
  return OK;
}

const file_format table_format = {.name = "table",
                                  .summary = "CSV, TSV or plain columns",
                                  .recognise = recognise,
                                  .read = read_matrix,
                                  .describe = describe};

static PetscErrorCode add_feature(const table_column *c, int k, dataset *d)
{
  feature *f = &d->features[d->feature_count++];
  TRY(PetscStrallocpy(c->name, &f->column));
  if (!c->levels) return PetscStrallocpy(c->name, &f->name);
  TRY(PetscStrallocpy(c->levels->levels[k].name, &f->level));
  TRY(PetscStrallocpy(c->levels->levels[0].name, &f->baseline));
  return append_text(&f->name, "%s=%s", c->name, f->level);
}

/* Names the features and the targets, and lists the columns by slot. */
static PetscErrorCode name_design(const input_set *set, table *t, const table_column **by_slot, dataset *d)
{
  int64_t n = 0;
  NEW(d->target_names, t->targets);
  d->target_count = t->targets;
  for (const table_column *c = t->header.columns; c < t->header.columns + t->header.width; c++) {
    if (c->role == COLUMN_TARGET) TRY(PetscStrallocpy(c->name, &d->target_names[c->slot]));
    if (c->role != COLUMN_NUMBER && c->role != COLUMN_CATEGORY) continue;
    by_slot[c->slot] = c;
    if (c->levels) TRY(levels_merge(set->comm, set->name, c->name, c->levels));
    if (c->levels && c->levels->count == 1)
      TRY(append_text(&t->notes, "left out column '%s', which has only one category\n", c->name));
    n += c->levels ? max64(0, c->levels->count - 1) : 1;
  }
  NEW(d->features, n);
  for (int64_t slot = 0; slot < t->slots; slot++) {
    const table_column *c = by_slot[slot];
    for (int k = 1; k < (c->levels ? c->levels->count : 2); k++) TRY(add_feature(c, k, d));
  }
  return OK;
}

/* Every level but the first becomes a column of zeros and ones. */
static PetscErrorCode expand_categories(const table *t, const table_column *const *by_slot, int64_t n,
                                        portion *out)
{
  SCRATCH(int64_t, first_id, t->slots + 1);
  for (int64_t s = 0; s < t->slots; s++)
    first_id[s + 1] = first_id[s] + (by_slot[s]->levels ? by_slot[s]->levels->count : 0);
  SCRATCH(int, place, first_id[t->slots]);
  for (int64_t s = 0; s < t->slots; s++)
    for (int k = 0; k < first_id[s + 1] - first_id[s]; k++)
      place[first_id[s] + by_slot[s]->levels->levels[k].id] = k;
  TRY(portion_create_dense(t->count, n, out));
  double *to = out->dense;
  for (int64_t i = 0; i < t->count; i++)
    for (int64_t s = 0; s < t->slots; s++) {
      const double value = t->features[i * t->slots + s];
      if (!by_slot[s]->levels) *to++ = value;
      for (int k = 1; k < first_id[s + 1] - first_id[s]; k++)
        *to++ = place[first_id[s] + (int64_t)value] == k;
    }
  return OK;
}

/* A column that counts the rows may be a real variable, such as time: it is used, but not silently. */
static PetscErrorCode note_counters(const input_set *set, table *t, const table_column *const *by_slot,
                                    int64_t m)
{
  int64_t before;
  TRY(sum_counts(set->comm, t->seen, &before, NULL));
  for (int64_t s = 0; s < t->slots && m > 2; s++) {
    if (!by_slot[s]->counting || by_slot[s]->levels) continue;
    double misses[2] = {0}; /* counting from 0, and from 1 */
    for (int64_t i = 0; i < t->count; i++) {
      const double start =
          t->features[i * t->slots + s] - (double)before - (t->drop_missing ? t->kept[i] : (double)i);
      misses[0] += start != 0, misses[1] += start != 1;
    }
    TRY(sum_all(set->comm, 2, misses));
    if (misses[0] == 0 || misses[1] == 0)
      TRY(append_text(&t->notes,
                      "column '%s' counts the rows, and is used as a feature; --drop leaves it out\n",
                      by_slot[s]->name));
  }
  return OK;
}

static PetscErrorCode note_dropped_rows(MPI_Comm comm, table *t, int64_t m, dataset *d)
{
  int64_t before;
  TRY(sum_counts(comm, t->seen, &before, &d->file_rows));
  if (d->file_rows == m) return OK;
  SCOPED(layout_destroy) layout *as_read = NULL;
  TRY(layout_from_count(comm, t->count, &as_read));
  for (int64_t i = 0; i < t->count; i++) t->kept[i] += (double)before;
  TRY(block_move(&(block){as_read, 1, t->kept}, d->A->rows, &d->kept_rows));
  return append_text(&t->notes, "left out %" PRId64 " of %" PRId64 " rows, which have missing values\n",
                     d->file_rows - m, d->file_rows);
}

static PetscErrorCode build_matrices(const input_set *set, table *t, const table_column *const *by_slot,
                                     const input_outline *outline, dataset *d)
{
  SCOPED(portion_destroy) portion rows = {0}, targets = {.count = t->count, .dense = t->values};
  t->values = NULL;
  bool categories = false;
  for (int64_t s = 0; s < t->slots; s++) categories = categories || by_slot[s]->levels;
  if (categories) {
    TRY(check_memory(set->comm, set->name, outline->load_bytes));
    TRY(expand_categories(t, by_slot, outline->n, &rows));
    FREE(t->features);
  } else {
    rows = (portion){.count = t->count, .dense = t->features}, t->features = NULL;
  }
  TRY(portion_to_matrix(set->comm, &rows, TIKHO_DENSE, outline->n, &d->A));
  if (t->targets) TRY(portion_to_matrix(set->comm, &targets, TIKHO_DENSE, t->targets, &d->B));
  return note_dropped_rows(set->comm, t, outline->m, d);
}

PetscErrorCode table_dataset(const input_set *set, const dataset_request *request, input_outline *outline,
                             dataset *d)
{
  const dataset *like = request->like;
  if (like && !like->features)
    return refuse("%s: is a table, but the fit was to an svmlight file", set->name);
  SCOPED(table_close)
  table t = {.has_options = true,
             .drop_missing = request->options.drop_missing,
             .allow_missing_targets = request->to_predict,
             .discard = request->probe};
  TRY(read_header(set, &t));
  TRY(like ? table_plan_like(&t, set->name, like) : table_plan_options(&t, set->name, &request->options));
  TRY(table_scan(set, &t));
  SCRATCH(const table_column *, by_slot, t.slots);
  TRY(name_design(set, &t, by_slot, d));
  TRY(outline_table(set, &t, d->feature_count, outline));
  if (!outline->m && t.drop_missing)
    return refuse("%s: every row has a missing value; --drop any column that is empty", set->name);
  TRY(check_not_empty(set, outline));
  TRY(doubt_check(set->name, outline));
  d->fields = t.header.named ? 0 : t.header.width;
  if (request->probe) return OK;
  if (!like) TRY(note_counters(set, &t, by_slot, outline->m));
  TRY(build_matrices(set, &t, by_slot, outline, d));
  d->notes = t.notes, t.notes = NULL;
  return OK;
}
