/* A delimited table: its dialect and header, what each column is for, and the values as they are read. */
#pragma once

#include "io/fields.h"
#include "io/levels.h"

typedef enum {
  COLUMN_IGNORED,
  COLUMN_VACANT /* must stay empty */,
  COLUMN_NUMBER,
  COLUMN_CATEGORY,
  COLUMN_TARGET
} column_role;

typedef struct {
  char *name; /* or its number from 1, which is kept in `number` */
  char number[12];
  bool unnamed;
  bool vacant;   /* empty in all the first rows */
  bool counting; /* rising integers in all the first rows */
  column_role role;
  int64_t slot; /* its place in a row of features, or of targets */
  level_set *levels;
} table_column;

typedef struct {
  text_head head;
  const char *body;
  char delimiter;
  bool named;
  int64_t title_lines, width;
  table_column *columns;
} table_header;

/* Tells the delimiter, the header and the first row of data from the first lines. With `by_name`, a first
 * row that mixes words and numbers is a header. Not collective. */
PetscErrorCode table_header_read(const char *path, bool by_name, table_header *out);
void table_header_destroy(table_header *h);

typedef struct {
  table_header header;    /* of the first shard, with the roles */
  int64_t slots, targets; /* columns of features before categories are expanded, and of targets */
  char *notes;
  bool has_options; /* the user can answer a refusal with --drop and the like */
  bool drop_missing, allow_infinite, allow_missing_targets;
  bool discard; /* only count the rows */

  int64_t seen, count, capacity;    /* this process's rows: all, and those that are kept */
  double *features, *values, *kept; /* row-major; a category as its level's id; `kept` counts among `seen` */
} table;

/* These give the columns their roles, and are not collective: for a plain matrix, by the user's options, and
 * as in an earlier dataset. */
PetscErrorCode table_plan_matrix(table *t);
PetscErrorCode table_plan_options(table *t, const char *path, const table_options *options);
PetscErrorCode table_plan_like(table *t, const char *path, const dataset *like);

/* Reads the rows of all shards. */
PetscErrorCode table_scan(const input_set *set, table *t);
void table_close(table *t);
