/* From a request to a problem: headers and a plan first, then the data. Collective over the given comm. */
#pragma once

#include "cli/options.h"
#include "cli/reading.h"
#include "report/run.h"

/* What is known before the data are read. Where only a pass over text could tell, the sizes are 0 and there
 * is no plan: the solver makes one. */
typedef struct {
  tikho_outline outline; /* its storage is TIKHO_STREAMED when A fits in no other way */
  tikho_plan plan;
  int64_t shape[3];
} forecast;

enum { MAX_MATRICES = 16 + MAX_PENALTIES };

/* Holds pointers into itself: do not copy it. */
typedef struct {
  tikho_problem problem;
  reading files;
  dataset table, holdout;
  block truth;
  tikho_penalty penalty[MAX_PENALTIES];
  const matrix *exact_B; /* before any noise was added */
  matrix *noisy_B;
  double added_noise_std;
  matrix *owned[MAX_MATRICES];
  int owned_count;
} workload;

/* Plans for request.processes, or for as many as comm has, or refuses. */
PetscErrorCode forecast_create(MPI_Comm comm, const request *r, forecast *out);
/* Destroy *out after a refusal too. */
PetscErrorCode workload_load(MPI_Comm comm, const request *r, const forecast *f, workload *out);
/* Replaces the noise that --noise-level added to problem.B by another seed's. */
PetscErrorCode workload_draw_noise(const request *r, uint64_t seed, workload *in);
PetscErrorCode workload_destroy(workload *in);

/* A run with all but its times and its memory. Not collective. */
run workload_run(const request *r, const workload *in, const tikho_result *result);

/* The model of --recover that needs no file. */
#define CHECKERBOARD "checkerboard"
