/* From a request to a problem: headers and a plan first, then the data. Collective over the given comm. */
#pragma once

#include "cli/loader.h"
#include "report/report.h"

/* The plan of a whole run. Where only a pass over text could tell the sizes, they are 0 and there is no plan
 * until preflight_confirm makes one. */
typedef struct {
  MPI_Comm comm;
  const request *request;
  bool stream; /* A fits in no other way */
  tikho_outline outline;
  int64_t covariance_entries;
  tikho_plan plan;       /* its bytes and its budget take in loading and writing */
  tikho_options options; /* the request's, with the memory that the rest of the run leaves to the solver */
  int64_t batch;         /* the most solutions that there is memory to form at once */
} preflight;

enum { MAX_FILES = 21 + MAX_PENALTIES + MAX_LISTED_FILES };

/* Holds pointers into itself: do not copy it. */
typedef struct {
  tikho_problem problem;
  loader files;
  dataset data, holdout; /* with names if one file gave both A and B; B has no added noise */
  block truth, mask_values;
  matrix *mask;
  geometry geometry;
  double squares[3]; /* the sides of a checkerboard's, if there is one */
  tikho_penalty penalty[MAX_PENALTIES];
  tikho_axis weight_axes[MAX_PENALTIES];
  int64_t penalty_rows, penalty_nonzeros; /* of the terms that came from files */
  const matrix *covariance[MAX_LISTED_FILES];
  int64_t covariance_entries; /* that its factors will have at least */
  bool vector_penalty;        /* its only term is one */
  matrix *covariates[2];      /* of the data, and of the held-out set */
  int64_t covariate_count, *unpenalized;
  matrix *noisy_B;
  double added_noise_std;
  matrix *owned[MAX_FILES];
  int owned_count;
} loaded_problem;

/* Plans for request.processes, or for as many as comm has, or refuses. */
PetscErrorCode preflight_create(MPI_Comm comm, const request *r, preflight *out);
/* An input_options.accept for A, whose context is a preflight. */
PetscErrorCode preflight_accept(void *context, const input_outline *A);
/* Plans again, for what was loaded. The solver comes next. */
PetscErrorCode preflight_confirm(preflight *f, const loaded_problem *in);

/* Short of READ_VALUES, it finds and checks the files, and gives their sizes and memory but no matrices.
 * Destroy *out after a refusal too. */
PetscErrorCode problem_load(const preflight *f, read_depth depth, loaded_problem *out);
/* Replaces the noise that --noise-level added to problem.B by another seed's. */
PetscErrorCode loaded_problem_draw_noise(const request *r, uint64_t seed, loaded_problem *in);
PetscErrorCode loaded_problem_destroy(loaded_problem *in);

/* A run with all but its times and its memory. Not collective. */
run loaded_problem_run(const request *r, const loaded_problem *in, const tikho_result *result);

/* The files that a request names, but for those of --use-svd, and their number. Not collective. */
int request_files(const request *r, const char *names[MAX_FILES]);
