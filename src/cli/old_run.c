/* A finished run of release 0.1.0 has no hash of its inputs. But its x must still give its residual and its
 * norms, and lie within the bounds. Each refusal here names the inputs that have changed. */
#include "cli/resume.h"
#include "matrix/probes.h"
#include "problem/inputs.h"

/* Of the terms that went into a figure: above their rounding errors, on any CPU and process count. */
static const double TOLERANCE = 1e-11;

typedef struct {
  inputs in;
  json_t *summary;
  block x, residual;
} old_run;

/* `misfit` starts as A x + c. */
static PetscErrorCode compare_residual(const old_run *o, block *misfit)
{
  const block *B = &o->in.B;
  block_add(1, &o->residual, misfit);
  block_add(-1, B, misfit);
  EMPTY_BLOCK(terms);
  TRY(probe_term_sizes(o->in.A, &o->x, &terms));
  for (int64_t k = 0; k < block_local_size(B); k++) terms.values[k] = hypot(terms.values[k], B->values[k]);
  SCRATCH(double, misfits, B->width);
  SCRATCH(double, sizes, B->width);
  TRY(block_column_norms(misfit, misfits));
  TRY(block_column_norms(&terms, sizes));
  for (int64_t t = 0; t < B->width; t++)
    if (!(misfits[t] <= TOLERANCE * sizes[t])) return refuse("A or b");
  return OK;
}

/* The norms of `unit` times the vectors, against the summary's, which are of the leading targets only. */
static PetscErrorCode compare_norms(const old_run *o, const char *key, double unit, const block *vectors,
                                    const block *terms, const char *named)
{
  SCRATCH(double, norms, vectors->width);
  SCRATCH(double, sizes, vectors->width);
  TRY(block_column_norms(vectors, norms));
  TRY(block_column_norms(terms, sizes));
  const json_t *solutions = json_object_get(o->summary, "solutions");
  for (int64_t t = 0; t < min64((int64_t)json_array_size(solutions), vectors->width); t++) {
    const double listed =
        json_number_value(json_object_get(json_array_get(solutions, (size_t)t), key)) / unit;
    if (!(fabs(norms[t] - listed) <= TOLERANCE * (listed + sizes[t]))) return refuse("%s", named);
  }
  return OK;
}

static PetscErrorCode compare_weights(old_run *o)
{
  block *R = &o->residual;
  for (int64_t k = 0; k < block_local_size(R); k++) R->values[k] *= sqrt(o->in.weights.values[k / R->width]);
  return compare_norms(o, "residual_norm", 1, R, R, "the weights");
}

static PetscErrorCode compare_penalty(const old_run *o)
{
  const inputs *in = &o->in;
  COPIED_BLOCK(shifted, &o->x);
  for (int64_t k = 0; in->prior.values && k < block_local_size(&shifted); k++)
    shifted.values[k] -= in->prior.values[k / shifted.width];
  EMPTY_BLOCK(image);
  if (in->L) TRY(matrix_product(in->L, PLAIN, &shifted, &image));
  return compare_norms(o, "solution_norm", in->penalty_scale, in->L ? &image : &shifted, &o->x,
                       "the penalty or the prior");
}

static PetscErrorCode compare_bounds(const old_run *o)
{
  const block *x = &o->x, *lower = &o->in.lower, *upper = &o->in.upper;
  bool inside = true;
  for (int64_t k = 0; lower->values && k < block_local_size(x); k++)
    inside &= lower->values[k / x->width] <= x->values[k] && x->values[k] <= upper->values[k / x->width];
  return agree(x->rows->comm, inside ? OK : refuse("the bounds"));
}

static PetscErrorCode compare(old_run *o, const char *directory, loader *files)
{
  const inputs *in = &o->in;
  const vector_role role = {.along = "rows", .targets = in->B.width};
  EMPTY_BLOCK(predicted);
  TRY(agree(files->comm, manifest_read(directory, RUN_FOLDER.manifest, &o->summary)));
  TRY(read_onto(files, path_join(directory, "residual.npy").text, in->A->rows, role, &o->residual));
  TRY(apply_run(files, directory, in->A, in->B.width, in->intercept, &o->x, &predicted));
  TRY(compare_residual(o, &predicted));
  if (in->weights.values) TRY(compare_weights(o));
  if (!in->standardize) TRY(compare_penalty(o)); /* or the norm is that of the standardised x */
  return compare_bounds(o);
}

PetscErrorCode old_run_compare(const folder *f, loaded_problem *loaded, const char **unchecked)
{
  *unchecked = "the input files";
  if (!(f->earlier_files & 1)) return OK; /* the first is x.npy, which a run that chose nothing lacks */
  const tikho_problem *p = &loaded->problem;
  const bool others = p->lower || p->upper || p->folds || p->holdout_A || p->truth || p->model || p->U ||
                      (p->prior && p->standardize);
  *unchecked = others ? "input files other than A, b and the weights" : NULL;

  old_run o = {0};
  PetscErrorCode outcome = inputs_create(p, &o.in);
  if (!outcome) outcome = compare(&o, f->path, &loaded->files);
  if (is_fault(outcome)) return outcome;
  json_decref(o.summary);
  block_destroy(&o.x);
  block_destroy(&o.residual);
  TRY(inputs_destroy(&o.in));
  if (!outcome) return OK;
  return refuse("%s holds a finished run, but its input has changed since: %s; --overwrite replaces it",
                f->path, tikho_message());
}
