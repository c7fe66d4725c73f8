/* Reading matrices and tables. Everything is collective, and refusals name the file, the place and the cause.
 *
 * A name is a path, PATH:VARIABLE, or a glob of row shards in natural order. */
#pragma once

#include "io/conventions.h"
#include "matrix/matrix.h"

/* Whether the first row that was read as data may be none. Any table raises a slight doubt, unless the user
 * has spoken for it. */
typedef enum { DOUBT_NONE, DOUBT_SLIGHT, DOUBT_FAIR, DOUBT_STRONG } doubt_level;
typedef struct {
  doubt_level level;
  enum { CAUSE_NONE, CAUSE_NUMBERING, CAUSE_NAMES, CAUSE_COUNT } cause;
  int64_t line; /* 0 if a header stands above the row, so that --header has nothing to leave out */
} row_doubt;

/* What the header tells, or a counting pass over text. */
typedef struct {
  const char *format;
  int64_t m, n, nonzeros;
  tikho_storage storage; /* dense or sparse */
  int64_t shape[3];      /* the trailing axes that were flattened into n, when there are 2 or 3 */
  bool streamable;       /* rows can be read again on each pass */
  bool labelled;         /* the file carries its own targets (svmlight) */
  bool table;            /* text with a row of column names */
  double load_bytes;     /* the peak while loading, over all processes */
  int64_t fields;        /* of a table's rows, which even a probe of headers tells */
  bool triplets;         /* a table that looks like `i j value` */
  row_doubt doubt;
  double stamp;    /* files_stamp of a binary file */
  char notes[512]; /* lines on what the reader chose or did */
} input_outline;

typedef struct {
  bool stream;         /* leave a streamable matrix on disk */
  bool allow_infinite; /* for bounds */
  bool vectors;        /* a right-hand side or the like: of a file with a matrix and vectors, take these */
  bool headers_only; /* a probe makes no counting pass, and leaves 0 for the sizes that only one could tell */
  bool vouched; /* the caller checks the rows against another file, so a first row in doubt is not refused */
  conventions conventions;
} input_options;

PetscErrorCode input_probe(MPI_Comm comm, const char *name, input_options options, input_outline *out);
/* The outline may be NULL. */
PetscErrorCode input_read(MPI_Comm comm, const char *name, input_options options, matrix **A,
                          input_outline *outline);
/* What `tikho info` shows, as lines of text on every process. The caller frees them. */
PetscErrorCode input_describe(MPI_Comm comm, const char *name, const conventions *given, char **text);

/* Lists are comma-separated names and globs, or NULL. */
typedef struct {
  const char *targets, *features, *drop, *categorical;
  bool drop_missing;
  conventions conventions;
} table_options;

/* A column of the design: a numeric column of the table, or the indicator of one level of a categorical. */
typedef struct {
  char *name;     /* for people: "age", "League=N" */
  char *column;   /* the table's */
  char *level;    /* NULL when numeric */
  char *baseline; /* the level of that column which has no indicator */
} feature;

/* Names and notes are the same on every process. */
typedef struct {
  matrix *A, *B;     /* B is NULL when a table to predict holds no targets */
  feature *features; /* for each column of A; NULL for svmlight */
  int64_t feature_count, target_count;
  char **target_names;
  int64_t file_rows; /* before any were dropped */
  block kept_rows;   /* for each row of A, its number from 0 among those; empty when none was dropped */
  int index_base;    /* of svmlight */
  int64_t fields;    /* of a table without a header, whose columns go by number; else 0 */
  char *notes;       /* lines for the summary: columns left out and why, rows dropped */
} dataset;

/* A table, or an svmlight file, as features and targets. */
PetscErrorCode dataset_probe(MPI_Comm comm, const char *name, const table_options *options,
                             input_outline *out, int64_t *targets);
PetscErrorCode dataset_read(MPI_Comm comm, const char *name, const table_options *options, dataset *out);
/* New rows in the columns of an earlier dataset, of which only the names, counts and index base are read.
 * The lists of the options are not used. */
PetscErrorCode dataset_read_like(MPI_Comm comm, const char *name, const dataset *like,
                                 const table_options *options, dataset *out);
/* The same, but a row whose target alone is missing is kept, with NaN in B. */
PetscErrorCode dataset_read_to_predict(MPI_Comm comm, const char *name, const dataset *like,
                                       const table_options *options, dataset *out);
PetscErrorCode dataset_destroy(dataset *d);
