/* The command line. One constant table of options drives parsing, --help and the manual page. */
#pragma once

#include "gallery/gallery.h"
#include "io/input.h"

typedef enum { SOLVE, PREDICT, GENERATE, INFO, BENCH, COMMANDS } command;

enum { MAX_OPERANDS = 3, MAX_PENALTIES = 8, MAX_OPTIONS = 128 };

typedef struct {
  char *name; /* of a difference operator, or of a file */
  double weight;
  tikho_axis axis; /* if the weight is chosen or swept */
} penalty_term;

typedef struct {
  int count;
  penalty_term terms[MAX_PENALTIES];
} penalty_list;

/* A matrix in memory, which a name stands for in place of a file. */
typedef struct {
  const char *name;
  matrix *matrix;
} host_input;

/* Another program, such as Python, in whose process a request runs. */
typedef struct {
  int input_count;
  const host_input *inputs;
  tikho_monitor monitor; /* may stop the run; its context is NULL */
} host;

/* What the user asked for. Zero stands for an option that was not given, unless a default is noted.
 * A shallow copy with other strings or seeds in it is a valid request while the original lives. */
typedef struct {
  command command;
  const host *host;        /* NULL in the program */
  char *line;              /* the whole command, quoted for a shell */
  bool given[MAX_OPTIONS]; /* for each row of the table of options */
  uint64_t fingerprint;    /* a hash of the operands and of the options that bear on the results */
  int operand_count;
  const char *operands[MAX_OPERANDS];

  /* For `bench`, gallery.name, gallery.size, solver.method and solver.rule are lists, as typed. */
  gallery_request gallery; /* its seed, 1 by default, serves the noise and the solver too */
  conventions conventions;
  dataset_options table;
  tikho_options solver; /* main() sets its memory, if --memory does not */
  tikho_grid grid;

  double noise_level; /* 0.01 for a built-in problem */
  double noise_correlation;
  const char *weights, *sigma, *folds, *holdout[2], *prior, *lower, *upper, *truth, *recover, *start,
      *use_svd;
  const char *row_groups;
  const char *covariates, *holdout_covariates, *unpenalized;
  file_list covariance;
  double ar1; /* NaN for auto */
  bool intercept, no_intercept, standardize;
  penalty_list penalty;
  file_list column_groups; /* one file of labels, or lists of a table's columns */
  int64_t shape[3];
  const char *mask;
  double spacing[3];
  bool checkerboard; /* is the model to recover, */
  double squares[3]; /* and these are the sides that were given for its squares */

  const char *out, *format, *save_svd;
  bool overwrite, resume, save_path, dry_run, quiet;
  int64_t processes, draws;
  double checkpoint_period; /* in seconds; 600 */
} request;

/* Parses the arguments before `--`, and refuses options that contradict each other or would be ignored.
 * Strings are borrowed from argv. Not collective: every process comes to the same end. */
PetscErrorCode request_parse(int argc, char **argv, request *out);
void request_destroy(request *r);

/* Whether an option, named without its dashes, was given. */
bool request_has(const request *r, const char *option);
/* Refuses a request that is incomplete, contradicts itself, or has an option that would be ignored. */
PetscErrorCode refuse_conflicts(const request *r);
