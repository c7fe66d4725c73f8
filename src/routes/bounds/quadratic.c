#include "routes/bounds/quadratic.h"

static PetscErrorCode objective(Tao tao, Vec step, PetscReal *value, Vec gradient, void *context)
{
  (void)tao;
  const quadratic *q = context;
  double dots[2];
  TRY(MatMult(q->hessian->K, step, gradient));
  TRY(VecMDot(step, 2, (Vec[]){q->slope, gradient}, dots));
  *value = dots[0] + dots[1] / 2;
  return VecAXPY(gradient, 1, q->slope);
}

static PetscErrorCode constant_hessian(Tao tao, Vec step, Mat K, Mat preconditioner, void *context)
{
  (void)tao, (void)step, (void)K, (void)preconditioner, (void)context;
  return OK;
}

PetscErrorCode quadratic_create(const hessian *h, const double *lower, const double *upper,
                                int64_t max_iterations, quadratic *out)
{
  quadratic *q = out;
  *q = (quadratic){.hessian = h, .lower = lower, .upper = upper};
  TRY(MatCreateVecs(h->K, &q->step, &q->slope));
  TRY(MatCreateVecs(h->K, &q->low, &q->high));
  TRY(TaoCreate(h->group.comm, &q->tao));
  TRY(TaoSetType(q->tao, TAOBNLS)); /* TRON and GPCG crawl where K is ill conditioned */
  TRY(TaoSetSolution(q->tao, q->step));
  TRY(TaoSetObjectiveAndGradient(q->tao, NULL, objective, q));
  TRY(TaoSetHessian(q->tao, h->K, h->K, constant_hessian, NULL));
  TRY(TaoSetMaximumIterations(q->tao, (PetscInt)min64(max_iterations, 200)));
  KSP ksp;
  PC pc;
  TRY(TaoGetKSP(q->tao, &ksp));
  TRY(KSPGetPC(ksp, &pc));
  TRY(PCSetType(pc, h->gram_a ? PCCHOLESKY : PCNONE));
  TRY(KSPSetTolerances(ksp, 1e-2, 0, PETSC_DEFAULT, (PetscInt)min64(max_iterations, 1000)));

  /* The quadratic model is exact, and a trust region would only cut conjugate gradients short. */
  TRY(PetscOptionsCreate(&q->options));
  TRY(PetscOptionsInsertString(
      q->options, "-tao_bnk_init_type constant -tao_bnk_min_radius 1e20 -tao_bnk_max_radius 1e20"));
  TRY(PetscObjectSetOptions((PetscObject)q->tao, q->options));
  return TaoSetFromOptions(q->tao);
}

PetscErrorCode quadratic_destroy(quadratic *q)
{
  Vec *vectors[] = {&q->step, &q->slope, &q->low, &q->high};
  for (int i = 0; i < LENGTH(vectors); i++) TRY(VecDestroy(vectors[i]));
  TRY(TaoDestroy(&q->tao));
  return PetscOptionsDestroy(&q->options);
}

/* TAO knows an absent bound by its own finite infinity. */
static double scaled(double value, double origin, double scale)
{
  return fmin(fmax((value - origin) / scale, PETSC_NINFINITY), PETSC_INFINITY);
}

static PetscErrorCode set_scaled(Vec v, int64_t count, const double *values, const double *origin,
                                 double scale)
{
  double *array;
  TRY(VecGetArrayWrite(v, &array));
  for (int64_t j = 0; j < count; j++) array[j] = scaled(values[j], origin ? origin[j] : 0, scale);
  return VecRestoreArrayWrite(v, &array);
}

PetscErrorCode quadratic_correct(quadratic *q, const correction *c, double *x)
{
  const int64_t count = q->hessian->columns->count;
  const double scale = c->violation;
  TRY(set_scaled(q->slope, count, c->gradient, NULL, scale));
  TRY(set_scaled(q->low, count, q->lower, x, scale));
  TRY(set_scaled(q->high, count, q->upper, x, scale));
  TRY(set_scaled(q->step, count, c->start ? c->start : x, x, scale));
  TRY(TaoSetVariableBounds(q->tao, q->low, q->high));
  TRY(TaoSetTolerances(q->tao, fmax(0.3 * c->allowed / scale, 1e-6), 0, 0));
  TRY(TaoSolve(q->tao));

  const double *step;
  TRY(VecGetArrayRead(q->step, &step));
  for (int64_t j = 0; j < count; j++) { /* an unknown that reached a bound must lie exactly on it */
    if (step[j] <= scaled(q->lower[j], x[j], scale))
      x[j] = q->lower[j];
    else if (step[j] >= scaled(q->upper[j], x[j], scale))
      x[j] = q->upper[j];
    else if (isfinite(step[j]))
      x[j] = fmin(fmax(x[j] + scale * step[j], q->lower[j]), q->upper[j]);
  }
  return VecRestoreArrayRead(q->step, &step);
}
