/* Reading matrices and tables. Everything is collective, and refusals name the file, the place and the cause.
 *
 * A name is a path, PATH:VARIABLE, or a glob of row shards in natural order. */
#pragma once

#include "io/budget.h"
#include "io/conventions.h"
#include "io/levels.h"
#include "matrix/matrix.h"

/* How likely it is that the first row that was read as data is a header or a count. It is at least slight in
 * any table, unless --header or --no-header names the file. */
typedef enum { AMBIGUITY_NONE, AMBIGUITY_SLIGHT, AMBIGUITY_FAIR, AMBIGUITY_STRONG } ambiguity;
typedef struct {
  ambiguity level;
  enum { CAUSE_NONE, CAUSE_NUMBERING, CAUSE_NAMES, CAUSE_COUNT } cause;
  int64_t line; /* 0 if a header stands above the row, so that --header has nothing to leave out */
} row_ambiguity;

/* What the header tells, or a counting pass over text. */
typedef struct {
  const char *format;
  int64_t m, n, nonzeros;
  tikho_storage storage; /* dense or sparse */
  int64_t shape[3];      /* the trailing axes that were flattened into n, when there are 2 or 3 */
  bool streamable;       /* rows can be read again on each pass */
  bool labelled;         /* the file carries its own targets (svmlight) */
  bool table;            /* text with a row of column names */
  footprint kept, peak;  /* the memory after loading, and during it; see input_peak */
  int64_t shards;        /* that are loaded apart and then concatenated; or 0 */
  int64_t fields;        /* of a table's rows, which its first lines tell */
  bool triplets;         /* a table that looks like `i j value` */
  row_ambiguity first_row;
  double stamp;    /* files_stamp of a binary file */
  char notes[512]; /* lines on what the reader chose or did */
} input_outline;

/* The outline of a matrix that takes no more memory to load than to keep. Not collective. */
input_outline outline_of_matrix(int64_t m, int64_t n, tikho_storage storage, int64_t nonzeros);
/* The most memory that loading takes on the busiest of so many processes. Not collective. */
footprint input_peak(const input_outline *o, int processes);

/* A column of a table that goes into A. A categorical one gives A a column for each level but the first. */
typedef struct {
  char *column;
  level_set *levels; /* NULL when it is numeric */
} feature;

enum { MAX_ASIDES = 4 };

/* An option's value, which may name a column of a table in place of a file. That column is set aside: it is
 * no feature, unless a list of features names it too. */
typedef struct {
  const char *option, *name; /* NULL if there is none */
  bool labels;               /* it may hold text */
  bool is_file;              /* so that it must not be a column */
} aside_request;

typedef struct {
  bool found;
  block values; /* for each row of A; labels with text are numbered from 0 */
  char **names; /* of those labels; or NULL */
  int64_t name_count;
} aside;

/* A table or an svmlight file, as features and targets. Names and notes are the same on every process. */
typedef struct {
  input_outline outline; /* of A, but its memory is that of the whole dataset */
  matrix *A, *B;         /* B is NULL when a table to predict holds no targets */
  int64_t feature_count, target_count;
  feature *features;   /* NULL for svmlight */
  char **column_names; /* for each column of A, such as "age" or "League=N"; NULL for svmlight */
  char **target_names;
  layout *file_rows; /* a table's rows as they were read, if any were dropped; else NULL */
  block kept_rows;   /* then for each row of A, its number from 0 among those, on the process that read it */
  int index_base;    /* of svmlight */
  int64_t fields;    /* of a table without a header, whose columns go by number; else 0 */
  char *notes;       /* lines for the summary: columns left out and why, rows dropped */
  aside asides[MAX_ASIDES];
} dataset;

/* Lists are comma-separated names and globs, or NULL. */
typedef struct {
  const char *targets, *features, *drop, *categorical;
  bool drop_missing;
  const dataset *like; /* an earlier dataset whose columns are wanted, in place of the lists; or NULL */
  bool to_predict;     /* a row whose target alone is missing is kept, with NaN in B */
  aside_request asides[MAX_ASIDES];
} dataset_options;

typedef enum {
  READ_VALUES,
  READ_SIZES,  /* the outline and the names, with a counting pass over text; no matrices */
  READ_HEADERS /* the same without that pass: m is 0 if only the pass could tell it */
} read_depth;

typedef struct {
  read_depth depth;
  bool stream;         /* leave a streamable matrix on disk */
  bool allow_infinite; /* for bounds */
  bool vectors;        /* a right-hand side or the like: of a file with a matrix and vectors, take these */
  bool rows_checked; /* the caller checks the rows against another file, so an ambiguous first row may pass */
  conventions conventions;
  dataset_options dataset;
  load_budget budget;
  /* May refuse the sizes, which it is shown before the matrix is made; or is NULL. */
  PetscErrorCode (*accept)(void *context, const input_outline *outline);
  void *context;
} input_options;

/* The formats that can be read, for --help and --version; the name is NULL past the last. Not collective. */
tikho_entry input_format(int index);

/* Whether a name leads to an ordinary file. */
PetscErrorCode input_exists(MPI_Comm comm, const char *name, bool *exists);

/* A is used only at READ_VALUES. */
PetscErrorCode input_read(MPI_Comm comm, const char *name, input_options options, matrix **A,
                          input_outline *outline);
/* Appends the lines that `tikho info` shows to *text, on every process. */
PetscErrorCode input_describe(MPI_Comm comm, const char *name, input_options options, char **text);

PetscErrorCode dataset_read(MPI_Comm comm, const char *name, input_options options, dataset *out);
PetscErrorCode dataset_destroy(dataset *d);
