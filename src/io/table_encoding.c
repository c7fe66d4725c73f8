/* From the features of a table to the columns of A. A categorical feature gets the treatment coding of R's
 * model.matrix: a column of zeros and ones for each level but the first. */
#include "io/table.h"

#include <ctype.h>
#include <iconv.h>
#include <locale.h>
#include <strings.h>

enum {
  SMALL_MATRIX = 1 << 24, /* bytes, up to which dense storage is simply quicker */
  MANY_LEVELS = 10000
};

/* A label in ASCII, without case, spaces or a final point. False for a script that has no such form. */
static bool fold_label(iconv_t to_ascii, char *label, char *key, size_t size)
{
  char *end = key;
  if (iconv(to_ascii, &label, &(size_t){strlen(label) + 1}, &end, &size) == (size_t)-1) return false;
  end = key;
  for (const char *c = key; *c; c++)
    if (*c != ' ' && strcmp(c, ".") != 0) *end++ = (char)tolower(*c);
  *end = 0;
  return !strchr(key, '?');
}

/* Labels such as North and north stay apart, as in R and pandas, but not silently. */
static PetscErrorCode note_lookalikes(table *t, const table_column *c)
{
  SCOPED(levels_destroy) level_set *keys = NULL;
  NEW(keys, 1);
  const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0), before = uselocale(unicode);
  iconv_t to_ascii = iconv_open("ASCII//TRANSLIT", "UTF-8");
  const category *levels = c->levels->levels;
  int k = 0, index = 0;
  for (; k < c->levels->count; k++) {
    char key[256];
    TRY(levels_add(keys, fold_label(to_ascii, levels[k].name, key, sizeof key) ? key : levels[k].name,
                   &index));
    if (index < k) break;
  }
  iconv_close(to_ascii);
  uselocale(before);
  if (unicode) freelocale(unicode);
  if (k == c->levels->count) return OK;
  return append_text(&t->notes,
                     "column '%s' has both '%s' and '%s'; if they are one category, spell them alike\n",
                     c->name, levels[index].name, levels[k].name);
}

static PetscErrorCode merge_levels(const input_set *set, table *t, const table_column *c, int64_t m)
{
  level_set *levels = c->levels;
  load_budget budget = set->options.budget;
  budget.used +=
      table_header_bytes(&t->header) - levels->bytes + table_value_bytes(t, t->discard ? 0 : t->count);
  TRY(levels_merge(set->comm, set->name, budget, levels));
  if (!c->only_aside && levels->count > MANY_LEVELS && levels->count > m - m / 10)
    return refuse("%s: column '%s' has %d categories in %" PRId64
                  " rows, so it holds measurements or identifiers; "
                  "take it out of --categorical, or --drop it",
                  set->name, c->name, levels->count, m);
  if (!c->only_aside && levels->count == 1)
    TRY(append_text(&t->notes, "left out column '%s', which has only one category\n", c->name));
  if (levels->count <= MANY_LEVELS) TRY(note_lookalikes(t, c));
  for (const category *l = levels->levels; l < levels->levels + levels->count; l++)
    if (!strcasecmp(l->name, "total"))
      TRY(append_text(&t->notes, "column '%s' has the label '%s'; if that row sums the others, delete it\n",
                      c->name, l->name));
  SCRATCH(int, index, levels->count);
  for (int k = 0; k < levels->count; k++) index[levels->levels[k].arrival] = k;
  for (int64_t i = 0; !t->discard && i < t->count; i++) {
    double *value = &t->features[i * t->slots + c->slot];
    *value = index[(int)*value];
  }
  return OK;
}

PetscErrorCode table_merge_levels(const input_set *set, table *t)
{
  const table_header *h = &t->header;
  int64_t m;
  TRY(sum_counts(set->comm, t->count, NULL, &m));
  for (const table_column *c = h->columns; m && !h->borrows_levels && c < h->columns + h->width; c++)
    if (c->levels) TRY(merge_levels(set, t, c, m));
  return OK;
}

/* A sparse matrix keeps its values where the features were. */
static PetscErrorCode encode_rows(table *t, const table_column *const *by_slot, const int64_t *first_column,
                                  const input_outline *o, local_rows *A)
{
  const bool dense = o->storage == TIKHO_DENSE;
  const double *features = t->features;
  sparse_rows *sparse = &A->sparse;
  if (dense) {
    A->count = t->count;
    NEW(A->dense, t->count * o->n);
  } else {
    *sparse = (sparse_rows){.count = t->count, .values = t->features};
    t->features = NULL;
    NEW(sparse->offsets, t->count + 1);
    RESIZE(sparse->columns, t->count * t->slots);
    RESIZE(sparse->values, t->count * t->slots);
    features = sparse->values;
  }
  for (int64_t i = 0, entries = 0; i < t->count; i++) {
    for (int64_t s = 0; s < t->slots; s++) {
      const double read = features[i * t->slots + s], value = by_slot[s]->levels ? 1 : read;
      const int64_t column = first_column[s] + (by_slot[s]->levels ? (int64_t)read - 1 : 0);
      if (read == 0) continue;
      if (dense) {
        A->dense[i * o->n + column] = value;
      } else {
        sparse->columns[entries] = (int32_t)column;
        sparse->values[entries++] = value;
      }
    }
    if (!dense) sparse->offsets[i + 1] = entries;
  }
  return OK;
}

/* The storage depends on the sizes alone, and not on the memory or the processes. Every feature counts as an
 * entry of each row, since a pass that only counts rows does not know which are zero. */
static void choose_storage(const table *t, int64_t n, bool categories, input_outline *o)
{
  const input_outline dense = outline_of_matrix(o->m, n, TIKHO_DENSE, o->m * n),
                      sparse = outline_of_matrix(o->m, n, TIKHO_SPARSE, o->m * t->slots);
  const input_outline *chosen = dense.kept.split > fmax(SMALL_MATRIX, sparse.kept.split) ? &sparse : &dense;
  const double features = o->kept.split;
  o->n = n;
  o->storage = chosen->storage;
  o->nonzeros = chosen->nonzeros;
  o->kept.split = chosen->kept.split + table_value_bytes(t, o->m) - features;
  o->peak.split = o->kept.split + (categories && chosen == &dense ? features : 0);
}

static PetscErrorCode add_feature(table_column *c, char **names, dataset *d)
{
  feature *f = &d->features[d->feature_count++];
  TRY(PetscStrallocpy(c->name, &f->column));
  f->levels = c->levels;
  c->levels = NULL;
  if (!f->levels) return PetscStrallocpy(c->name, names);
  for (int k = 1; k < f->levels->count; k++)
    TRY(append_text(&names[k - 1], "%s=%s", c->name, f->levels->levels[k].name));
  return OK;
}

PetscErrorCode table_encode(const input_set *set, table *t, dataset *d, local_rows *A)
{
  const table_header *h = &t->header;
  input_outline *o = &d->outline;
  SCRATCH(table_column *, by_slot, t->slots);
  SCRATCH(int64_t, first_column, t->slots + 1);
  for (table_column *c = h->columns; c < h->columns + h->width; c++)
    if (c->role == COLUMN_NUMBER || c->role == COLUMN_CATEGORY) by_slot[c->slot] = c;
  bool categories = false;
  for (int64_t s = 0; s < t->slots; s++) {
    const level_set *levels = by_slot[s]->levels;
    first_column[s + 1] = first_column[s] + (levels ? max64(0, levels->count - 1) : 1);
    categories = categories || levels;
  }
  choose_storage(t, first_column[t->slots], categories, o);
  TRY(entries_check_size(set->name, 0, o->n));
  o->peak.each = o->kept.each = table_header_bytes(h);

  if (A) TRY(check_load(set->comm, set, set->name, o->peak));
  if (A && categories) TRY(encode_rows(t, (const table_column *const *)by_slot, first_column, o, A));
  if (A && !categories) {
    *A = (local_rows){.count = t->count, .dense = t->features};
    t->features = NULL;
  }
  if (h->borrows_levels) return OK;
  NEW(d->features, t->slots);
  NEW(d->column_names, o->n);
  for (int64_t s = 0; s < t->slots; s++)
    if (first_column[s + 1] > first_column[s])
      TRY(add_feature(by_slot[s], d->column_names + first_column[s], d));
  return OK;
}
