/* From a request to a problem: headers and a plan first, then the data. Collective over the given comm. */
#pragma once

#include "cli/loader.h"
#include "cli/options.h"
#include "problem/named_penalties.h"
#include "report/run.h"

/* What is known before the data are read. Where only a pass over text could tell, the sizes are 0 and there
 * is no plan until preflight_confirm makes one. */
typedef struct {
  tikho_outline outline; /* its storage is TIKHO_STREAMED when A fits in no other way */
  int64_t shape[3];
  tikho_plan plan; /* its bytes and its budget are those of the whole run, loading and writing included */
  tikho_options options; /* the request's, with the memory that the rest of the run leaves to the solver */
  int64_t batch;         /* the most solutions that there is memory to form at once */
} preflight;

/* An option that gives a value for each row or each column of A. */
typedef struct {
  size_t text, matrix; /* the offsets of its value in a request, and of what that gives in a tikho_problem */
  bool per_row;
  bool constant;    /* a number may stand for the file */
  vector_role role; /* but for its length */
} vector_option;

extern const vector_option VECTOR_OPTIONS[]; /* up to one whose `text` is 0 */

enum { MAX_FILES = 20 + MAX_PENALTIES };

/* Holds pointers into itself: do not copy it. */
typedef struct {
  tikho_problem problem;
  loader files;
  dataset table, holdout;
  block truth;
  tikho_penalty penalty[MAX_PENALTIES];
  const matrix *exact_B; /* before any noise was added */
  matrix *noisy_B;
  double added_noise_std;
  matrix *owned[MAX_FILES];
  int owned_count;
} loaded_problem;

/* Plans for request.processes, or for as many as comm has, or refuses. */
PetscErrorCode preflight_create(MPI_Comm comm, const request *r, preflight *out);
/* Refuses an A whose sizes were not known before it was read, if no plan serves them. */
PetscErrorCode preflight_accept(MPI_Comm comm, const request *r, preflight f, const input_outline *A);
/* Plans again, for what was loaded. */
PetscErrorCode preflight_confirm(const request *r, const loaded_problem *in, preflight *f);

/* Destroy *out after a refusal too. */
PetscErrorCode problem_load(MPI_Comm comm, const request *r, const preflight *f, loaded_problem *out);
/* Replaces the noise that --noise-level added to problem.B by another seed's. */
PetscErrorCode loaded_problem_draw_noise(const request *r, uint64_t seed, loaded_problem *in);
PetscErrorCode loaded_problem_destroy(loaded_problem *in);

/* A run with all but its times and its memory. Not collective. */
run loaded_problem_run(const request *r, const loaded_problem *in, const tikho_result *result);

/* These are not collective. The file that an option names, or NULL; and all that a request names, but for
 * those of --use-svd, with their number. */
const char *vector_file(const request *r, const vector_option *option);
int request_files(const request *r, const char *names[MAX_FILES]);
