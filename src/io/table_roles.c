/* Which columns of a table are features, which are targets, and which are left out. */
#include "io/ambiguity.h"
#include "io/table.h"

#include <ctype.h>
#include <fnmatch.h>

static bool is_ignorable(char c)
{
  return c && strchr(" _-.#", c);
}

/* Equal but for case, spaces and the marks that stand in for them. */
static bool alike(const char *a, const char *b)
{
  for (;; a++, b++) {
    while (is_ignorable(*a)) a++;
    while (is_ignorable(*b)) b++;
    if (tolower((unsigned char)*a) != tolower((unsigned char)*b)) return false;
    if (!*a) return true;
  }
}

static bool is_index(const table_header *h, int64_t j)
{
  static const char *const always[] = {"id", "row names", "row name", "row id", "Unnamed: 0", "...1"};
  static const char *const if_counting[] = {"index", "idx", "row", "obs", "no", "nr", "#", "level_0"};
  const table_column *c = &h->columns[j];
  if (c->unnamed) return h->named && j == 0 && !c->vacant;
  for (int k = 0; k < LENGTH(always); k++)
    if (alike(c->name, always[k]) && !is_digit(*c->name)) return true;
  for (int k = 0; k < LENGTH(if_counting); k++)
    if (c->counting && alike(c->name, if_counting[k])) return true;
  return false;
}

static PetscErrorCode default_role(table *t, int64_t j)
{
  table_column *c = &t->header.columns[j];
  c->role = c->unnamed && c->vacant && t->header.named ? COLUMN_VACANT : COLUMN_NUMBER;
  if (!is_index(&t->header, j)) return OK;
  c->role = COLUMN_IGNORED;
  if (c->unnamed)
    return append_text(&t->notes, "left out the first column, which has no name, as an index\n");
  return append_text(&t->notes, "left out column '%s' as an index; to use it, name it in --features\n",
                     c->name);
}

static bool is_feature(const table_column *c)
{
  return c->role == COLUMN_NUMBER || c->role == COLUMN_CATEGORY;
}

static void number_slots(table *t, bool only_aside)
{
  for (table_column *c = t->header.columns; c < t->header.columns + t->header.width; c++)
    if (is_feature(c) && c->only_aside == only_aside) c->slot = t->slots++;
}

PetscErrorCode table_default_roles(table *t)
{
  for (int64_t j = 0; j < t->header.width; j++) TRY(default_role(t, j));
  number_slots(t, false);
  return OK;
}

static PetscErrorCode refuse_unknown(const table_header *h, const char *path, const char *name,
                                     const char *use)
{
  if (!h->named)
    return refuse("%s: has no column '%s' %s: it has no header, so its columns are 1 to %" PRId64
                  "; --header %s takes a first row of numbers for names",
                  path, name, use, h->width, path);
  SCOPED(free_scratch) char *names = NULL;
  for (int64_t j = 0; j < min64(h->width, 24); j++)
    TRY(append_text(&names, "%s%.30s", j ? ", " : "", h->columns[j].name));
  return refuse("%s: has no column '%s' %s; it has %s%s", path, name, use, names,
                h->width > 24 ? ", ..." : "");
}

/* The one column of that name, exactly or else loosely; -1 if there is none. */
static PetscErrorCode find_column(const table_header *h, const char *path, const char *name, int64_t *found)
{
  *found = -1;
  for (int loose = 0; loose < 2 && *found < 0; loose++)
    for (int64_t j = 0; j < h->width; j++) {
      if (loose ? !alike(h->columns[j].name, name) : strcmp(h->columns[j].name, name) != 0) continue;
      if (*found >= 0)
        return refuse("%s: columns %" PRId64 " and %" PRId64 " are both called '%s'", path, *found + 1, j + 1,
                      name);
      *found = j;
    }
  return OK;
}

/* What a list of columns says of one. */
typedef struct {
  int64_t place; /* among those that it picks, from 1; or 0 */
  bool named;    /* by itself, and not through a glob */
} pick;

static PetscErrorCode select_item(const table_header *h, const char *path, const char *item, pick *picks,
                                  int64_t *count, bool *any)
{
  int64_t found, number;
  TRY(find_column(h, path, item, &found));
  if (found < 0 && !*parse_digits(item, &number) && number <= h->width) found = number - 1;
  if (found >= 0) picks[found].named = true;
  *any = false;
  for (int64_t j = 0; j < h->width; j++) {
    if (found >= 0 ? j != found : fnmatch(item, h->columns[j].name, FNM_CASEFOLD) != 0) continue;
    if (!picks[j].place) picks[j].place = ++*count;
    *any = true;
  }
  return OK;
}

static PetscErrorCode select_columns(const table_header *h, const char *path, const char *list,
                                     const char *use, pick *picks)
{
  if (!list) return OK;
  int64_t count = 0;
  bool any = false;
  if (strchr(list, ',')) TRY(select_item(h, path, list, picks, &count, &any)); /* a name may hold a comma */
  if (any) return OK;
  SCOPED(free_scratch) char *items = NULL;
  TRY(append_text(&items, "%s", list));
  for (char *rest = items; rest;) {
    const char *item = skip_blanks(strsep(&rest, ","));
    TRY(select_item(h, path, item, picks, &count, &any));
    if (!any) return refuse_unknown(h, path, item, use);
  }
  return OK;
}

static int by_text(const void *a, const void *b)
{
  return strcmp(*(char *const *)a, *(char *const *)b);
}

static PetscErrorCode check_distinct(const table_header *h, const char *path)
{
  SCRATCH(char *, names, h->width);
  size_t count = 0;
  for (const table_column *c = h->columns; c < h->columns + h->width; c++)
    if (is_feature(c) || c->role == COLUMN_TARGET) names[count++] = c->name;
  qsort(names, count, sizeof *names, by_text);
  for (size_t k = 1; k < count; k++)
    if (!strcmp(names[k - 1], names[k]))
      return refuse("%s: two columns are called '%s'; rename one, or --drop it by its number", path,
                    names[k]);
  return OK;
}

typedef struct {
  const pick *targets, *features, *dropped, *categorical;
} column_lists;

/* Finds the column of a request, if it is not a file's. One that no list names is read for the options alone,
 * as text only if all of them take labels. */
static PetscErrorCode set_aside(table *t, const char *path, const aside_request *wanted,
                                const column_lists *lists, const table_column **out)
{
  int64_t j;
  TRY(find_column(&t->header, path, wanted->name, &j));
  if (j < 0 && wanted->is_file) return OK;
  char use[80];
  snprintf(use, sizeof use, "for --%s, and there is no such file", wanted->option);
  if (j < 0) return refuse_unknown(&t->header, path, wanted->name, use);
  table_column *c = &t->header.columns[j];
  if (wanted->is_file)
    return refuse(
        "--%s %s: that is both a file and a column of %s; write ./%s for the file, or rename the file "
        "to use the column",
        wanted->option, wanted->name, path, wanted->name);
  if (lists->targets[j].place)
    return refuse("%s: column '%s' is a target, so it cannot serve --%s", path, c->name, wanted->option);
  *out = c;
  if (lists->dropped[j].place || !(lists->features[j].named || lists->categorical[j].named)) {
    c->only_aside = true;
    c->role = wanted->labels && c->role != COLUMN_NUMBER ? COLUMN_CATEGORY : COLUMN_NUMBER;
  }
  if (c->only_aside || wanted->labels || !lists->categorical[j].place) return OK;
  return refuse("%s: column '%s' is in --categorical, but --%s needs numbers", path, c->name, wanted->option);
}

PetscErrorCode table_roles_from_options(table *t, const char *path, const dataset_options *options)
{
  const table_header *h = &t->header;
  if (!options->targets) {
    return explain_triplets(
        refuse("%s: name the column to fit with --target, or give b as a second file", path), path,
        h->triplets);
  }
  SCRATCH(pick, targets, 4 * h->width);
  pick *features = targets + h->width, *dropped = features + h->width, *categorical = dropped + h->width;
  TRY(select_columns(h, path, options->targets, "for --target", targets));
  TRY(select_columns(h, path, options->features, "for --features", features));
  TRY(select_columns(h, path, options->drop, "for --drop", dropped));
  TRY(select_columns(h, path, options->categorical, "for --categorical", categorical));
  const column_lists lists = {targets, features, dropped, categorical};
  for (int k = 0; k < MAX_ASIDES; k++)
    if (options->asides[k].name) TRY(set_aside(t, path, &options->asides[k], &lists, &t->asides[k]));
  for (int64_t j = 0; j < h->width; j++) {
    table_column *c = &h->columns[j];
    if (c->only_aside) continue;
    if (targets[j].place) {
      if (features[j].named || dropped[j].named || categorical[j].named)
        return refuse("%s: column '%s' is a target, so it cannot be in --features, --drop or --categorical",
                      path, c->name);
      c->role = COLUMN_TARGET, c->slot = targets[j].place - 1;
      t->targets++;
    } else if (dropped[j].place || (options->features && !features[j].place && !categorical[j].named)) {
      c->role = COLUMN_IGNORED;
    } else {
      c->role = COLUMN_NUMBER;
      if (!features[j].named && !categorical[j].named) TRY(default_role(t, j));
      if (c->role == COLUMN_NUMBER && categorical[j].place) c->role = COLUMN_CATEGORY;
    }
  }
  number_slots(t, false);
  if (!t->slots) return refuse("%s: no column is left as a feature", path);
  number_slots(t, true);
  return check_distinct(h, path);
}

/* Looks first after the previous column, which keeps a wide table in the same order linear. */
static PetscErrorCode find_next(const table_header *h, const char *path, const char *name, int64_t *j)
{
  if (++*j < h->width && !strcmp(h->columns[*j].name, name)) return OK;
  return find_column(h, path, name, j);
}

static PetscErrorCode find_features(table *t, const char *path, const dataset *like)
{
  table_header *h = &t->header;
  h->borrows_levels = true;
  for (int64_t j = -1; t->slots < like->feature_count; t->slots++) {
    const feature *f = &like->features[t->slots];
    TRY(find_next(h, path, f->column, &j));
    if (j < 0 || h->columns[j].role != COLUMN_IGNORED)
      return refuse_unknown(h, path, f->column, "that the fit used");
    h->columns[j].role = f->levels ? COLUMN_CATEGORY : COLUMN_NUMBER;
    h->columns[j].slot = t->slots;
    h->columns[j].levels = f->levels;
  }
  return OK;
}

/* New rows without a header may lack the targets: the other columns keep the numbers that they had. */
static void number_around_targets(const table_header *h, const dataset *like)
{
  for (int64_t j = 0, number = 1; j < h->width; number++) {
    table_column *c = &h->columns[j];
    snprintf(c->number, sizeof c->number, "%d", (int)number);
    bool target = false;
    for (int64_t k = 0; k < like->target_count; k++)
      target = target || !strcmp(c->number, like->target_names[k]);
    j += !target;
  }
}

PetscErrorCode table_roles_like(table *t, const char *path, const dataset *like)
{
  const table_header *h = &t->header;
  if (!h->named && h->width == like->fields - like->target_count) number_around_targets(h, like);
  TRY(find_features(t, path, like));
  const char *absent = NULL;
  for (int64_t k = 0, j = -1; k < like->target_count; k++) {
    TRY(find_next(h, path, like->target_names[k], &j));
    if (j < 0 || h->columns[j].role != COLUMN_IGNORED)
      absent = like->target_names[k];
    else
      h->columns[j].role = COLUMN_TARGET, h->columns[j].slot = t->targets++;
  }
  return absent && t->targets ? refuse_unknown(h, path, absent, "beside the other targets")
                              : check_distinct(h, path);
}
