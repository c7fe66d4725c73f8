/* A finished run of release 0.1.0 has no hash of its inputs, but its results tell much of them. */
#include "cli/resume.h"
#include "parallel/random.h"
#include "problem/inputs.h"
#include "report/report.h"

/* Of the terms that went into a figure: above their rounding errors, on any CPU and process count. */
static const double TOLERANCE = 1e-11;

typedef struct {
  const folder *folder;
  loader *files;
  json_t *summary;
  inputs in;
  block x, residual;
} old_run;

static PetscErrorCode require(const old_run *o, bool same, const char *inputs_named)
{
  return agree(o->folder->comm,
               same ? OK
                    : refuse("%s holds a finished run, but its input has changed since: %s; --overwrite "
                             "replaces it",
                             o->folder->path, inputs_named));
}

static double summary_number(const json_t *object, const char *key)
{
  return json_number_value(json_object_get(object, key));
}

static PetscErrorCode read_result(const old_run *o, const char *name, const layout *rows, block *out)
{
  return read_onto(o->files, path_join(o->folder->path, name).text, rows,
                   (vector_role){.along = "rows or columns"}, out);
}

/* For each column of X, the squared size of the terms that M X sums, before any cancel: |M (X * random)|^2.
 */
static PetscErrorCode term_squares(const matrix *M, const block *X, double *squares)
{
  SCRATCH_BLOCK(scrambled, X->rows, X->width);
  SCRATCH_BLOCK(image, M->rows, X->width);
  random_fill(&scrambled, random_normal, random_stream(0, "term sizes"), 0);
  for (int64_t k = 0; k < block_local_size(X); k++) scrambled.values[k] *= X->values[k];
  TRY(matrix_multiply(M, &scrambled, &image));
  return block_dots(&image, &image, squares);
}

static PetscErrorCode compare_residuals(const old_run *o)
{
  const int64_t targets = o->x.width;
  SCRATCH(double, figures, 4 * targets);
  double *intercepts = figures, *terms = figures + targets, *data = figures + 2 * targets,
         *misfits = figures + 3 * targets;
  SCRATCH_BLOCK(misfit, o->in.A->rows, targets);
  if (o->in.intercept) TRY(read_intercepts(o->files, o->folder->path, targets, intercepts));
  TRY(matrix_multiply(o->in.A, &o->x, &misfit));
  for (int64_t k = 0; k < block_local_size(&misfit); k++)
    misfit.values[k] += intercepts[k % targets] + o->residual.values[k] - o->in.B.values[k];
  TRY(term_squares(o->in.A, &o->x, terms));
  TRY(block_dots(&o->in.B, &o->in.B, data));
  TRY(block_dots(&misfit, &misfit, misfits));
  bool same = true;
  for (int64_t t = 0; t < targets; t++) same &= sqrt(misfits[t]) <= TOLERANCE * sqrt(terms[t] + data[t]);
  return require(o, same, "A or b");
}

/* The summary lists the leading targets only. `sizes` are the squared sizes of the terms behind each norm. */
static bool same_norms(const old_run *o, const char *key, double unit, const double *squares,
                       const double *sizes)
{
  const json_t *solutions = json_object_get(o->summary, "solutions");
  bool same = true;
  for (int64_t t = 0; t < min64((int64_t)json_array_size(solutions), o->x.width); t++) {
    const double listed = summary_number(json_array_get(solutions, (size_t)t), key) / unit;
    same &= fabs(sqrt(squares[t]) - listed) <= TOLERANCE * (listed + sqrt(sizes[t]));
  }
  return same;
}

static PetscErrorCode compare_weights(const old_run *o)
{
  const block *weights = &o->in.weights, *R = &o->residual;
  if (!weights->values) return OK;
  SCRATCH(double, squares, R->width);
  for (int64_t k = 0; k < block_local_size(R); k++)
    squares[k % R->width] += weights->values[k / R->width] * R->values[k] * R->values[k];
  TRY(sum_all(R->rows->comm, R->width, squares));
  return require(o, same_norms(o, "residual_norm", 1, squares, squares), "the weights");
}

static PetscErrorCode compare_penalty(const old_run *o)
{
  const inputs *in = &o->in;
  const int64_t targets = o->x.width;
  SCRATCH(double, squares, targets);
  SCRATCH(double, sizes, targets);
  EMPTY_BLOCK(penalised);
  TRY(block_duplicate(&o->x, &penalised));
  for (int64_t k = 0; in->prior.values && k < block_local_size(&penalised); k++)
    penalised.values[k] -= in->prior.values[k / targets];
  if (in->L) {
    SCRATCH_BLOCK(image, in->L->rows, targets);
    TRY(matrix_multiply(in->L, &penalised, &image));
    block_replace(&penalised, &image);
  }
  TRY(block_dots(&penalised, &penalised, squares));
  TRY(block_dots(&o->x, &o->x, sizes));
  return require(o, same_norms(o, "solution_norm", in->penalty_scale, squares, sizes),
                 "the penalty or the prior");
}

static PetscErrorCode compare_bounds(const old_run *o)
{
  bool inside = true;
  for (int64_t k = 0; o->in.lower.values && k < block_local_size(&o->x); k++)
    inside &= o->in.lower.values[k / o->x.width] <= o->x.values[k] &&
              o->x.values[k] <= o->in.upper.values[k / o->x.width];
  return require(o, inside, "the bounds");
}

static PetscErrorCode compare(old_run *o, const tikho_problem *p, const char **unchecked)
{
  TRY(agree(o->folder->comm, manifest_read(o->folder->path, RUN_FOLDER.manifest, &o->summary)));
  TRY(inputs_create(p, &o->in));
  TRY(require(o,
              summary_number(o->summary, "m") == (double)p->A->rows->size &&
                  summary_number(o->summary, "n") == (double)p->A->columns->size &&
                  summary_number(o->summary, "targets") == (double)o->in.B.width,
              "the size of A or b"));
  *unchecked = "the input files";
  if (!json_array_size(json_object_get(o->summary, "solutions"))) return OK; /* nothing was chosen */

  TRY(read_result(o, "x.npy", p->A->columns, &o->x));
  TRY(read_result(o, "residual.npy", p->A->rows, &o->residual));
  TRY(require(o, o->x.width == o->in.B.width && o->residual.width == o->in.B.width, "the size of b"));
  TRY(compare_residuals(o));
  TRY(compare_weights(o));
  if (!p->standardize) TRY(compare_penalty(o)); /* or the norm is that of the standardised x */
  TRY(compare_bounds(o));
  const bool others = p->lower || p->upper || p->folds || p->holdout_A || p->truth || p->model || p->U ||
                      (p->prior && p->standardize);
  *unchecked = others ? "input files other than A, b and the weights" : NULL;
  return OK;
}

PetscErrorCode old_run_compare(const folder *f, loaded_problem *in, const char **unchecked)
{
  old_run o = {.folder = f, .files = &in->files};
  const PetscErrorCode outcome = compare(&o, &in->problem, unchecked);
  if (is_fault(outcome)) return outcome;
  json_decref(o.summary);
  block_destroy(&o.x);
  block_destroy(&o.residual);
  TRY(inputs_destroy(&o.in));
  return outcome;
}
