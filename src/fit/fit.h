/* What every route yields: a fit advances towards a goal in bounded steps, evaluates points, and expands them
 * into solutions. Points and results are in the units of the equations. Every method is collective, and any
 * may poll the monitor at a moment when the fit's checkpoint is valid. */
#pragma once

#include "fit/colouring.h"
#include "fit/model.h"
#include "parallel/block.h"
#include "store/store.h"

typedef struct fit fit;

/* What a route and its fits offer, beyond solutions at any alpha with L = I. */
typedef enum {
  PENALTY_MATRIX = 1 << 0, /* any L */
  SPECTRUM = 1 << 1,       /* the method `describe`, so that a point costs no solve */
  TRIPLETS = 1 << 2,       /* singular vectors, and so truncation, and traces without probes */
  DIRECT = 1 << 3,         /* a factorisation: gradient steps and the method `uncertainty` */
  EQUILIBRATION = 1 << 4,  /* an iteration that columns and rows of very different sizes do not mislead */
  NEW_TARGETS = 1 << 5,    /* the method `retarget` */
  WARM_START = 1 << 6,     /* the demand's start saves work */
  COLOURS = 1 << 7,        /* the methods `colours` and `outside_lags`, for a model of correlated noise */
  LEVERAGES = 1 << 8,      /* leave-one-out: from TRIPLETS, FACTOR, or the methods `slacks` and `residuals` */
  FACTOR = 1 << 12, /* a sparse factorisation at each alpha, whose solutions are refined to well within tol */
  NONSMOOTH = 1 << 14, /* the penalties tv and l1 and no others, bounds, `complete` and `refit` */
  PATHS = 1 << 16,     /* the method `path`, for the rule decay with a general L. A fit may withdraw it */
  WHOLE_SPECTRUM = 1 << 17, /* the model has every singular value, even before the solutions converge */
} capability;

enum { PATH_PROBES = 3 };

typedef unsigned capabilities;

/* The points that should converge next, for every target. None asks only for enough to know sigma_max. */
typedef struct {
  int64_t count;
  const tikho_point *points;
  double cutoff; /* if positive, every singular value above it is wanted too */
  bool final;    /* no other points will be asked for during this sweep */
} fit_goal;

/* Pairs of target and point. */
typedef struct {
  int64_t count;
  const int64_t *targets;
  const tikho_point *points;
} selection;

/* A hash of the pairs, as the key of a section. Not collective. */
uint64_t selection_key(const selection *pairs);

/* What makes x differ from the truth: noise of variance 1 and covariance C_ij = correlation^|i - j|, and a
 * prior in which each entry of L x has the variance prior_factor / alpha. With K = A^T A + alpha L^T L, the
 * error has the covariance K^+ (A^T C A + prior_factor alpha L^T L) K^+. */
typedef struct {
  double correlation, prior_factor;
  double unseen_variance; /* at alpha = 0, that of the directions which K^+ leaves out */
} error_model;

/* Whether that covariance is K^+. */
static inline bool error_model_is_plain(error_model model)
{
  return model.correlation == 0 && model.prior_factor == 1 && model.unseen_variance == 0;
}

/* Estimates of the slack 1 - h of some of the user's rows, where h is the leverage. The blocks have a row for
 * each of those and a column for each point. They may have no rows at all. */
typedef struct {
  const int64_t *rows; /* their local indices, which the fit owns */
  block slack, variance;
} sampled_slacks;

/* A method that names a capability is called only if the fit offers that. */
typedef struct {
  /* Works towards the goal for a short while: a second or so, or one stage of a reduction. How the work is
   * cut into calls must not change the result. *finished: the goal is met, or nothing more can be done. */
  PetscErrorCode (*advance)(fit *f, const fit_goal *goal, bool *finished);

  /* SPECTRUM: the model of targets from `first`, at least one and at most `count`. Valid until the next call
   * of any method. */
  PetscErrorCode (*describe)(fit *f, int64_t first, int64_t count, spectrum *out);

  /* Runs after the model has filled the table, with CONVERGED at 1, and writes whatever the fit knows
   * better or alone. What nobody knows stays NaN. */
  PetscErrorCode (*evaluate)(fit *f, table *t);

  /* Fills a column of X, on A's columns, for each pair, and says whether that very column has converged. Any
   * point may come, evaluated before or not. */
  PetscErrorCode (*expand)(fit *f, const selection *wanted, block *X, bool *converged);

  /* NONSMOOTH: the same to the full tolerance, by a test against the equations that stands in for the check.
   * While a rule is choosing, `expand` gives only the digits that a score needs. */
  PetscErrorCode (*complete)(fit *f, const selection *wanted, block *X, bool *converged);

  /* NONSMOOTH: from the solution at an evaluated point, an estimate of x whose large edges and entries the
   * penalty does not shrink. The fit owns it. */
  PetscErrorCode (*refit)(fit *f, int64_t target, tikho_point point, const block **x);

  /* TRIPLETS: singular vectors, which the fit owns. U has the model's `count` columns,
   * then `unpenalised` more that span the image of L's null space. V is for L = I only. */
  PetscErrorCode (*left_vectors)(fit *f, const block **U);
  PetscErrorCode (*right_vectors)(fit *f, const block **V);

  /* DIRECT: for each point and its model, a column of the error's variance, and of the diagonal of K^+ A^T A.
   * K covers the directions that a truncation keeps. */
  PetscErrorCode (*uncertainty)(fit *f, int64_t count, const tikho_point *points, const error_model *models,
                                block *variance, block *resolution);

  /* COLOURS: the colouring of the model's spectrum, which the fit owns. And for `count` targets, the
   * correlation of neighbouring rows in the part outside the spectrum, or NaN if there is none. */
  PetscErrorCode (*colours)(fit *f, const colouring **out);
  PetscErrorCode (*outside_lags)(fit *f, int64_t first, int64_t count, double *lags);

  /* PATHS: sets b to target `side`, or to probe -1 - side of white noise, of any size. Fills X, which comes
   * as zeros, with its solutions at positive alphas, as well as the fit knows them without solving again. */
  PetscErrorCode (*path)(fit *f, int64_t side, int64_t count, const tikho_point *points, block *b, block *X);

  /* LEVERAGES without TRIPLETS, at positive alphas: the first makes the blocks, and the second fills R with a
   * target's weighted residuals in the same rows. */
  PetscErrorCode (*slacks)(fit *f, int64_t count, const tikho_point *points, sampled_slacks *out);
  PetscErrorCode (*residuals)(fit *f, int64_t target, const tikho_point *points, block *R);

  /* FACTOR, in place of those two: for each of the table's targets and points, the sums over the rows of w
   * e^2 and w e^4, where e is the error of leaving the row out and w its weight. Not collective. */
  void (*left_out)(const fit *f, const table *t, double *sums);

  /* NEW_TARGETS: the equations have another B, of any width. Keeps what depends on A and L alone. */
  PetscErrorCode (*retarget)(fit *f);

  /* Writes the state between two advances, or reads it into a new fit. */
  PetscErrorCode (*checkpoint)(fit *f, store *s);

  PetscErrorCode (*destroy)(fit *f);
} fit_methods;

/* The head of a route's own struct. Fields are the same on every process, and current after each advance. */
struct fit {
  const fit_methods *methods;
  capabilities offers;
  MPI_Comm comm;
  int64_t freedom;       /* the dimension of the data space */
  int64_t unpenalised;   /* directions that no filter damps: the rank of A on L's null space, when known */
  double sigma_max;      /* or an estimate; without a model, the root of an alpha that damps nearly all */
  bool complete;         /* the model holds every nonzero singular value */
  bool stiff;            /* U is accurate row by row, however the rows of A differ in size */
  bool shared_null;      /* A and L are known to share a null vector; x has minimum norm along it */
  bool declined;         /* the route has found that it does not suit these equations */
  double required_alpha; /* NONSMOOTH: an automatic search may not stop above it */

  int64_t iterations;
  double progress; /* towards the goal, from 0 to 1, or NaN */
  double error;    /* the largest estimated relative error of x in the goal, or NaN */

  const char *method; /* the method that ran, and */
  char remark[160];   /* why, if it is not the one planned, or anything else that the plan could not know */
};

/* A further quantity that follows from the spectral model, for a rule to define. */
typedef struct {
  quantity which;
  PetscErrorCode (*fill)(const void *context, const spectrum *s, patch part, table *t); /* not collective */
  const void *context;
} spectral_quantity;

/* Fills the table from the model and the fit's own evaluate, with the points dealt out over processes.
 * `further` may be NULL. */
PetscErrorCode fit_evaluate(fit *f, const spectral_quantity *further, table *t);

static inline bool fit_offers(const fit *f, capability c)
{
  return f->offers & c;
}

/* Whether it iterates for tv or l1, whose cost grows steeply towards both ends of a grid. */
static inline bool fit_has_steep_cost(const fit *f)
{
  return fit_offers(f, NONSMOOTH) && fit_offers(f, WARM_START);
}

static inline PetscErrorCode fit_destroy(fit **f)
{
  if (*f) TRY((*f)->methods->destroy(*f));
  *f = NULL;
  return OK;
}
