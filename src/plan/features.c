#include "plan/features.h"

enum {
  OTHER_AXES = WITH_TRUNCATION | WITH_STEPS,
  /* What a loop forbids if its next round follows from one solution. */
  NO_SINGLE_FIT = WITH_SEVERAL_TARGETS | WITH_NO_CHOICE | WITH_SAVED_SVD,
};

/* A job with any of the features `asked` is refused if it has any that they forbid. */
static const struct {
  job_features asked, forbidden;
  const char *refusal;
} conflicts[] = {
    {WITH_BOUNDS, OTHER_AXES, "bounds have no meaning with a truncation or gradient steps; use alpha"},
    {WITH_ERROR_BARS, WITH_BOUNDS,
     "error bars are not defined under bounds, where the posterior is not Gaussian; use an ensemble"},
    {WITH_ERROR_BARS, WITH_STEPS,
     "error bars are not defined for gradient steps, which have no posterior; use an ensemble"},
    {WITH_PENALTY_MATRIX, WITH_STANDARDISING,
     "standardised columns have no meaning with a penalty other than the identity; leave out one of the two"},
    {WITH_PENALTY_MATRIX, WITH_SAVED_SVD,
     "singular vectors can be saved or used only with the identity as the penalty"},
    {WITH_LOSS_ROUNDS, NO_SINGLE_FIT,
     "a loss other than squares weights the rows by one solution's residual, so it takes one target, a "
     "chosen point, and no saved singular vectors"},
    {WITH_BALANCING, NO_SINGLE_FIT | WITH_LOSS_ROUNDS,
     "the weights of the groups are estimated from one solution's residual, which takes one target, a chosen "
     "point, the loss squares, and no saved singular vectors"},
    {WITH_ESTIMATED_AR1, NO_SINGLE_FIT | WITH_LOSS_ROUNDS,
     "the AR(1) correlation is estimated from one solution's residual, which takes one target, a chosen "
     "point, the loss squares, and no saved singular vectors"},
    {WITH_ABSOLUTE_LOSS, OTHER_AXES | WITH_ERROR_BARS | WITH_ENSEMBLE,
     "the loss l1 has no truncation, gradient steps, error bars or ensemble; use the loss huber"},
    {WITH_CHOSEN_WEIGHTS | WITH_SWEPT_WEIGHTS, OTHER_AXES | WITH_SAVED_SVD,
     "chosen or swept weights, and groups of columns, go with alpha alone: no truncation, gradient steps or "
     "saved singular vectors"},
    {WITH_SWEPT_WEIGHTS, WITH_LOSS_ROUNDS | WITH_BALANCING | WITH_ESTIMATED_AR1,
     "swept weights cannot be compared while a loss or an estimate of the noise changes the misfit; make the "
     "weights automatic"},
    {WITH_COLUMN_GROUPS, WITH_GIVEN_ALPHA | WITH_NO_CHOICE,
     "groups of columns have their alphas chosen, so they take no list of alphas and not the rule none"},
    {WITH_NONSMOOTH, OTHER_AXES | WITH_SAVED_SVD,
     "the penalties tv and l1 use no singular vectors, and have no truncation or gradient steps; use alpha"},
    {WITH_NONSMOOTH, WITH_ERROR_BARS | WITH_ENSEMBLE,
     "the penalties tv and l1 have no error bars or ensemble, since x is not linear in b"},
    {WITH_NONSMOOTH, WITH_LOSS_ROUNDS | WITH_BALANCING | WITH_ESTIMATED_AR1,
     "the penalties tv and l1 take the loss squares, and noise that is stated and not estimated"},
    {WITH_NONSMOOTH, WITH_CHOSEN_WEIGHTS | WITH_SWEPT_WEIGHTS,
     "with the penalties tv and l1 only alpha is chosen or swept; give each term one weight"},
};

PetscErrorCode features_check(job_features asked)
{
  for (int i = 0; i < LENGTH(conflicts); i++)
    if (asked & conflicts[i].asked && asked & conflicts[i].forbidden)
      return refuse("%s", conflicts[i].refusal);
  return OK;
}
