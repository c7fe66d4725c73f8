/* CSV, TSV and plain columns, as a matrix or as a dataset. */
#include "io/table.h"

#include "io/ambiguity.h"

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

/* As a dense matrix of its features. */
static PetscErrorCode outline_table(const input_set *set, const table *t, input_outline *out)
{
  const table_header *h = &t->header;
  int64_t m;
  TRY(sum_counts(set->comm, t->count, NULL, &m));
  *out = outline_of_matrix(m, t->slots, TIKHO_DENSE, m * t->slots);
  out->peak.each = table_header_bytes(h);
  out->table = h->named;
  out->fields = h->width;
  out->triplets = h->triplets;
  out->first_row = h->first_row;
  if (h->count_level == AMBIGUITY_NONE || !h->stated_rows || h->stated_rows != t->first_shard_rows - 1)
    return OK;
  out->first_row.level = PetscMax(h->count_level, h->first_row.level);
  out->first_row.cause = CAUSE_COUNT;
  return OK;
}

static PetscErrorCode read_matrix(const input_set *set, input_outline *outline, local_rows *rows)
{
  /* An outline may be of a table that will be read by name, so it must not refuse one that can be. */
  SCOPED(table_close)
  table t = {.allow_infinite = set->options.allow_infinite, .discard = !rows, .has_options = !rows};
  TRY(read_header(set, &t));
  if (set->options.depth == READ_HEADERS) return outline_table(set, &t, outline);
  TRY(table_default_roles(&t));
  for (int64_t j = 0; !rows && j < t.header.width; j++) t.header.columns[j].role = COLUMN_IGNORED;
  TRY(table_scan(set, &t));
  TRY(outline_table(set, &t, outline));
  for (char *rest = t.notes; rest && *rest;) outline_note(outline, "%s", strsep(&rest, "\n"));
  if (!rows) return OK;
  *rows = (local_rows){.count = t.count, .dense = t.features};
  t.features = NULL;
  return set->options.rows_checked ? OK : check_first_row(set->name, outline);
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

/* A column that counts the rows may be a real variable, such as time: it is used, but not silently. */
static PetscErrorCode note_counter(MPI_Comm comm, table *t, const table_column *c, int64_t rows_before)
{
  double misses[2] = {0}; /* counting from 0, and from 1 */
  for (int64_t i = 0; i < t->count; i++) {
    const double row = (double)rows_before + (t->drop_missing ? t->kept[i] : (double)i);
    for (int start = 0; start < 2; start++)
      misses[start] += t->features[i * t->slots + c->slot] != row + start;
  }
  TRY(sum_all(comm, 2, misses));
  if (misses[0] != 0 && misses[1] != 0) return OK;
  return append_text(
      &t->notes, "column '%s' counts the rows, and is used as a feature; --drop leaves it out\n", c->name);
}

/* Notes the columns that count the rows, and hands the dataset the numbers of the rows that were kept. */
static PetscErrorCode number_rows(MPI_Comm comm, table *t, dataset *d)
{
  const table_header *h = &t->header;
  const int64_t m = d->outline.m;
  SCOPED(layout_destroy) layout *seen = NULL;
  TRY(layout_from_count(comm, t->seen, &seen));
  if (seen->size > m) d->file_rows = layout_share(seen);
  if (t->discard) return OK;
  for (const table_column *c = h->columns; c < h->columns + h->width && m > 2 && !h->borrows_levels; c++)
    if (c->role == COLUMN_NUMBER && c->counting) TRY(note_counter(comm, t, c, seen->first));
  if (!d->file_rows) return OK;
  for (int64_t i = 0; i < t->count; i++) t->kept[i] += (double)seen->first;
  d->kept_rows = (block){.width = 1, .values = t->kept};
  t->kept = NULL;
  TRY(layout_from_count(comm, t->count, &d->kept_rows.rows));
  return append_text(&t->notes, "left out %" PRId64 " of %" PRId64 " rows, which have missing values\n",
                     seen->size - m, seen->size);
}

static PetscErrorCode read_dataset(const input_set *set, dataset *d, local_rows *A, local_rows *B)
{
  const dataset_options *o = &set->options.dataset;
  if (o->like && !o->like->features)
    return refuse("%s: is a table, but the fit was to an svmlight file", set->name);
  SCOPED(table_close)
  table t = {.has_options = true,
             .drop_missing = o->drop_missing,
             .allow_missing_targets = o->to_predict,
             .discard = set->options.depth == READ_SIZES};
  TRY(read_header(set, &t));
  TRY(o->like ? table_roles_like(&t, set->name, o->like) : table_roles_from_options(&t, set->name, o));
  TRY(table_scan(set, &t));
  TRY(table_merge_levels(set, &t));
  TRY(table_take_asides(set->comm, &t, d));
  TRY(outline_table(set, &t, &d->outline));
  if (!d->outline.m && t.drop_missing)
    return refuse("%s: every row has a missing value; --drop any column that is empty", set->name);
  d->fields = t.header.named ? 0 : t.header.width;
  d->target_count = t.targets;
  NEW(d->target_names, t.targets);
  for (const table_column *c = t.header.columns; c < t.header.columns + t.header.width; c++)
    if (c->role == COLUMN_TARGET) TRY(PetscStrallocpy(c->name, &d->target_names[c->slot]));
  TRY(number_rows(set->comm, &t, d));
  TRY(table_encode(set, &t, d, t.discard ? NULL : A));
  *B = (local_rows){.count = t.count, .dense = t.values};
  t.values = NULL;
  d->notes = t.notes;
  t.notes = NULL;
  return OK;
}

const file_format table_format = {.name = "table",
                                  .summary = "CSV, TSV or plain columns",
                                  .recognise = recognise,
                                  .read = read_matrix,
                                  .read_dataset = read_dataset,
                                  .describe = describe};
