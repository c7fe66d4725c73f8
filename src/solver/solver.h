/* The solver's state, shared by the steps of a sweep:  search (which judges), then answer, then extras. */
#pragma once

#include "problem/operator_checks.h"
#include "routes/bounds.h"
#include "solver/plan.h"
#include "validate/folds.h"

enum { MAX_WARNINGS = 16, MAX_COLUMNS = 5 + TIKHO_MAX_PICKS, SWEPT_BY_DEFAULT = 100 };

/* Where the loop stands. With the fit, this is all that a checkpoint holds. */
typedef struct {
  struct {
    int64_t round, count;      /* the goal has `count` points; in round 0, none */
    int64_t iterations_before; /* when the goal was set */
    int64_t headroom;          /* as the grid takes it */
    int64_t folds_done;
    int64_t history_count;
    bool final, met;
  } state;
  tikho_point *goal;
  prediction_errors validation; /* of the goal's points, by folds or on the held-out set */
  double *history[2];           /* iterations, and estimated errors */
  double required_alpha;        /* an automatic search may not stop above it; found again on resuming */
} search;

/* What judging a target's scores found, besides its choice. */
typedef enum {
  UNSETTLED = 1,
  RULE_FAILED = 2,
  UNSCORED = 4,
  NEAR_TOP = 8,
  EXTRA_UNCONVERGED = 16, /* x has converged, but something else that was asked for has not */
  IN_GAP = 32             /* the search could not reach the alphas at which smaller columns count */
} finding;

/* What one sweep owns. */
typedef struct {
  tikho_result result;
  const tikho_grid *wanted;
  search search;
  grid grid;
  int64_t ties; /* ranks that split a repeated singular value */

  double failed_check; /* the largest error that the check found in a solution that had converged; or 0 */
  const method *retry; /* the method to repeat the sweep with, because of the check; or NULL */

  tikho_column columns[MAX_COLUMNS];
  tikho_choice *choices;
  unsigned char *findings;
  tikho_pick *picks;
  tikho_warning warnings[MAX_WARNINGS];
  double *spectrum;
  block x, residual, recovered, ensemble, ensemble_std;
  block x_std, resolution, x_std_error, resolution_error;
  block solutions, left_vectors, sigma; /* for later calls */
} sweep;

struct tikho_solver {
  MPI_Comm comm;
  PetscContainer comm_holder; /* of comm, or NULL */
  tikho_problem given;        /* with its own copy of the penalty's terms */
  snapshot *snapshots;        /* of each borrowed matrix in it, by given_matrix's index; NULL unless set up */
  tikho_options options;
  inputs in;
  problem problem;
  folds folds;
  uint64_t fingerprint; /* of the inputs; 0 until a checkpoint needs it */
  double setup_seconds;

  bool thorough; /* as in a demand */
  plan plan;
  fit *fit;
  sweep sweep;
};

typedef struct tikho_solver solver;

/* solver.c: replaces the plan and the fit by new ones. The caller gives the reason. */
PetscErrorCode solver_change_method(solver *s, const method *m);

/* Refuses if a borrowed matrix is no longer what the last sweep saw. */
PetscErrorCode solver_require_unchanged(const solver *s);

/* search.c: advances the fit and judges the grid until the choices are settled. */
PetscErrorCode search_run(solver *s);
void search_destroy(search *s);

/* checkpoint.c. A pause tells the monitor, and saves or stops if it says so. */
PetscErrorCode solver_pause(solver *s, const char *phase, double fraction);
PetscErrorCode solver_resume(solver *s);

/* judge.c: evaluates the grid for every target, and fills the columns and the choices. *reach is how many of
 * the grid's points must converge before the choices can be trusted; 0 when they already can. */
PetscErrorCode judge_grid(solver *s, int64_t *reach);

/* columns.c: the sweep of the first targets, as the user sees it. */
PetscErrorCode columns_record_curve(solver *s, int64_t target, const curve *c);
PetscErrorCode columns_record_scores(solver *s, int64_t target, const rule *r, const double *scores);
PetscErrorCode columns_record_errors(solver *s, table *t);
PetscErrorCode columns_apply_bounds(solver *s);
/* Records that the solution at one of the grid's points, in the user's order, has not converged. */
void columns_mark_unconverged(solver *s, int64_t target, int64_t point);
void columns_destroy(sweep *w);

/* expand.c. Points are in the user's units, and solutions in those of the equations. */
/* The fit's own solutions, unchecked and without bounds. */
PetscErrorCode solver_expand(solver *s, const selection *wanted, block *Y, bool *converged);
/* Turns those for the columns of B into answers: moves them inside the bounds, if there are any, and checks
 * them. `outcomes`, which are of bounds alone, and the `residuals` A Y - B may be NULL. */
PetscErrorCode solver_finish(solver *s, const block *B, const selection *wanted, block *Y, bool *converged,
                             bounded_outcome *outcomes, block *residuals);
/* Both of those, for the targets of the equations. */
PetscErrorCode solver_solve(solver *s, const selection *wanted, block *Y, bool *converged,
                            bounded_outcome *outcomes, block *residuals);
/* Turns them into the user's x. */
void solver_leave(const solver *s, block *Y);
/* The relative error of each column of the user's X against the truth of its target. */
PetscErrorCode solver_errors(const solver *s, const int64_t *targets, const block *X, double *errors);

/* Solutions, in the units of the equations. */
typedef struct {
  const block *B;
  const block *lower, *upper; /* or NULL */
  selection pairs;
  block *Y;
  block *residuals; /* to be set to A Y - B; or NULL */
} solutions;

/* verify.c: leaves `converged` set only for those that pass the check, and may ask for a retry. */
PetscErrorCode solver_verify(solver *s, const solutions *x, bool *converged);

/* answer.c, extras.c and warnings.c, in the order in which they run. */
PetscErrorCode answer_choices(solver *s);
PetscErrorCode answer_nothing(solver *s); /* instead, when nothing is chosen */
PetscErrorCode answer_spectrum(solver *s);
PetscErrorCode extras_compute(solver *s);
PetscErrorCode warnings_collect(solver *s);
void warn(solver *s, const char *code, const char *format, ...) __attribute__((format(printf, 3, 4)));

static inline tikho_point solver_point(const solver *s, tikho_point shown)
{
  shown.alpha = scaled_alpha(shown.alpha, problem_alpha_factor(&s->problem));
  return shown;
}

static inline bool solver_bounded(const solver *s)
{
  return s->in.lower.values;
}

/* Rules score the sweep without its bounds. When none has to, the columns describe the bounded solutions. */
static inline bool columns_show_bounds(const solver *s)
{
  return solver_bounded(s) && (!s->plan.rule || s->sweep.grid.count == 1);
}
