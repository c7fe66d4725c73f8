/* A delimited table: its dialect and header, what each column is for, and the values as they are read. */
#pragma once

#include "io/fields.h"

enum { MAX_RECORDS = 256 };

typedef struct {
  const char *begin, *comment; /* the comment line right above it, or NULL */
  int64_t fields, filled;      /* all, and up to the last that is not empty */
  int64_t numbers, words;
  int64_t integers; /* the numbers that are nothing but digits */
  bool after_gap, first_empty, first_quoted;
} record;

/* The first records of a table, cut into fields under the delimiter that suits them. Those of the data's
 * width are called regular. Nothing that takes a sample is collective. */
typedef struct {
  dialect dialect;
  const char *end;
  record records[MAX_RECORDS];
  int count;
  int64_t width;
} sample;

typedef struct {
  const sample *s;
  const char *at;
  bool last;
  int64_t index;
  field text;
  field_kind kind;
  double value;
} cursor;

void sample_take(const text_head *head, const conventions *given, sample *out);
/* Fills in the record that starts at r->begin, and returns its end. */
const char *sample_describe(const sample *s, record *r);

/* Before the first field of the record at `at`. */
static inline cursor cursor_at(const sample *s, const char *at)
{
  return (cursor){.s = s, .at = at, .index = -1};
}

/* False after the last field. */
bool cursor_advance(cursor *c);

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
  bool vacant;     /* empty in all the first rows */
  bool counting;   /* rising integers in all the first rows */
  bool only_aside; /* read as a feature, but for an option alone */
  column_role role;
  int64_t slot;      /* its place in a row of features, or of targets */
  level_set *levels; /* of a category */
} table_column;

typedef struct {
  text_head head;
  const char *body;
  dialect dialect;
  bool named;
  int64_t title_lines, width;
  table_column *columns;

  row_ambiguity first_row;
  int64_t stated_rows;                   /* by the first row, if it has the form of a count */
  ambiguity count_level;                 /* of the first row, should that be the number of rows below it */
  bool ambiguous_point, ambiguous_comma; /* 1.234 and 1,234 are not enough to tell the decimal mark */
  bool triplets;
  bool borrows_levels; /* from an earlier dataset, so that none may be added */
} table_header;

/* Tells the delimiter, the header and the first row of data from the first lines. With `by_name`, a first
 * row that mixes words and numbers is a header. Not collective. */
PetscErrorCode table_header_read(const input_set *set, const char *path, bool by_name, table_header *out);
/* The memory of the first lines, the columns and their levels. Not collective. */
double table_header_bytes(const table_header *h);
void table_header_destroy(table_header *h);

/* These assess the data of a sample, which start at the given record. Not collective. */
void table_assess_first_row(const sample *s, const record *r, table_header *h);
PetscErrorCode table_assess_marks(const sample *s, int first, table_header *h);
bool table_holds_triplets(const sample *s, int first);
/* Whether a record has the form `rows`, `rows columns`, or above triplets `rows columns entries`; and the
 * number of lines below it that it then promises. */
bool table_states_count(const sample *s, const record *r, bool triplets, int64_t *rows);

typedef struct {
  table_header header;    /* of the first shard, with the roles */
  int64_t slots, targets; /* columns of features before categories are expanded, and of targets */
  const table_column *asides[MAX_ASIDES]; /* for each of the options' requests; or NULL */
  char *notes;
  bool has_options; /* the user can answer a refusal with --drop and the like */
  bool drop_missing, allow_infinite, allow_missing_targets;
  bool discard; /* only count the rows */

  int64_t seen, count, capacity; /* this process's rows: all, and those that are kept */
  int64_t first_shard_rows;      /* on all processes */
  double *features, *values,
      *kept; /* row-major; a category as its level's index; `kept` counts among `seen` */
} table;

/* The memory of so many rows as they are read. */
static inline double table_value_bytes(const table *t, int64_t rows)
{
  return sizeof(double) * (double)rows * (double)(t->slots + t->targets + t->drop_missing);
}

/* These give the columns their roles, and are not collective: for a plain matrix, by the user's options, and
 * as in an earlier dataset. */
PetscErrorCode table_default_roles(table *t);
PetscErrorCode table_roles_from_options(table *t, const char *path, const dataset_options *options);
PetscErrorCode table_roles_like(table *t, const char *path, const dataset *like);

/* Reads the rows of all shards. */
PetscErrorCode table_scan(const input_set *set, table *t);
void table_close(table *t);

/* Makes the levels of each category common to all processes, and the rows refer to them in their final order.
 */
PetscErrorCode table_merge_levels(const input_set *set, table *t);
/* After that, moves the columns that options name into the dataset. */
PetscErrorCode table_take_asides(MPI_Comm comm, table *t, dataset *d);

/* Turns the features that were read into the rows of A, and fills in its outline and its names. Takes over
 * the levels. `A` is NULL if the rows were only counted. */
PetscErrorCode table_encode(const input_set *set, table *t, dataset *d, local_rows *A);
