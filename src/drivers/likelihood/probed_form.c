/* Conjugate gradients (Hestenes and Stiefel, 1952) on K, scaled by its diagonal, for any matrices.
 *
 * The trace of a term is the mean of z^T K^-1 z over probes z = M^T s, with random signs s. Prior and
 * posterior take the same probes, so the error of their difference is small beside that difference. */
#include "drivers/likelihood/form.h"
#include "matrix/probes.h"

enum { PROBES = 8 };
static const double trace_tolerance = 3e-4;

typedef struct {
  form head;
  uint64_t stream;
  int64_t max_iterations, iterations;
  monitor *monitor;
} probed_form;

/* Y = K X */
static PetscErrorCode apply(const form *f, const block *X, block *images, block *part, double *squares,
                            block *Y)
{
  block_copy_scaled(f->diagonal.values, X, Y);
  block_scale(Y, f->ridge);
  for (int j = !f->with_data; j < f->terms->count; j++) {
    TRY(normal_product(f->terms->M[j], X, &images[j], part, squares));
    block_add(f->alphas[j], part, Y);
  }
  return OK;
}

typedef struct {
  block images[1 + MOST_TERMS];
} term_images;

static void term_images_destroy(term_images *t)
{
  for (int j = 0; j < LENGTH(t->images); j++) block_destroy(&t->images[j]);
}

/* Each step adds to the energy x^T K x what it takes from the squared error in the norm of K. So the gain
 * over the last fifth of the steps estimates that error. */
static PetscErrorCode solve(form *f, double tol, block *X)
{
  probed_form *p = (probed_form *)f;
  const int64_t width = X->width;
  SCOPED(term_images_destroy) term_images room = {0};
  for (int j = !f->with_data; j < f->terms->count; j++)
    TRY(block_create(f->terms->M[j]->rows, width, &room.images[j]));
  COPIED_BLOCK(residual, X);
  SCRATCH_BLOCK(direction, X->rows, width);
  SCRATCH_BLOCK(product, X->rows, width);
  SCRATCH_BLOCK(work, X->rows, width);
  COPIED_BLOCK(inverse, &f->diagonal);
  for (int64_t i = 0; i < inverse.rows->count; i++) inverse.values[i] = 1 / inverse.values[i];
  SCRATCH(double, numbers, 7 * width);
  double *size = numbers, *next = size + width, *factors = next + width, *ones = factors + width,
         *energy = ones + width, *gain = energy + width, *unused = gain + width;
  for (int64_t k = 0; k < width; k++) ones[k] = 1;
  block_fill(X, 0);

  for (int64_t step = 1, review = 4; step <= p->max_iterations; step++) {
    block_copy_scaled(inverse.values, &residual, &work);
    TRY(block_dots(&residual, &work, next));
    for (int64_t k = 0; k < width; k++) {
      factors[k] = size[k] > 0 ? next[k] / size[k] : 0;
      size[k] = next[k] > 1e-30 * energy[k] ? next[k] : 0;
    }
    block_combine(ones, &work, factors, &direction, unused);
    TRY(apply(f, &direction, room.images, &work, unused, &product));
    TRY(block_dots(&direction, &product, next));
    for (int64_t k = 0; k < width; k++) {
      factors[k] = next[k] > 0 ? size[k] / next[k] : 0;
      energy[k] += factors[k] * size[k];
      gain[k] += factors[k] * size[k];
    }
    block_combine(factors, &direction, ones, X, unused);
    for (int64_t k = 0; k < width; k++) factors[k] = -factors[k];
    block_combine(factors, &product, ones, &residual, unused);
    if (++p->iterations % POLL_STEPS == 0) TRY(monitor_poll(p->monitor, p->iterations, NAN));
    if (step < review) continue;

    bool done = true;
    for (int64_t k = 0; k < width; k++) done &= gain[k] <= tol * tol * energy[k];
    TRY(broadcast_bytes(X->rows->comm, &done, sizeof done));
    if (done) return OK;
    TRY(PetscArrayzero(gain, width));
    review += 4 + review / 4;
  }
  f->inexact = true;
  return OK;
}

static PetscErrorCode traces(form *f, double *out)
{
  out[0] = 0;
  for (int j = !f->with_data; j < f->terms->count; j++) {
    const matrix *M = f->terms->M[j];
    const probe_set signs = sign_probes(random_bits(((probed_form *)f)->stream, j), PROBES, M->rows->size);
    EMPTY_BLOCK(Z);
    double forms[PROBES];
    TRY(probe_images(M, TRANSPOSED, NULL, signs, 0, PROBES, &Z));
    COPIED_BLOCK(X, &Z);
    TRY(solve(f, trace_tolerance, &X));
    TRY(block_dots(&Z, &X, forms));
    out[j] = 0;
    for (int k = 0; k < PROBES; k++) out[j] += f->alphas[j] * forms[k] / PROBES;
  }
  return OK;
}

PetscErrorCode probed_form_create(const quadratic_terms *t, bool with_data, uint64_t seed,
                                  int64_t max_iterations, monitor *m, form **out)
{
  static const form_methods methods = {.solve = solve, .traces = traces};
  probed_form *p;
  NEW(p, 1);
  *p = (probed_form){{&methods, "cg", t, .with_data = with_data},
                     random_stream(seed, "traces of terms"),
                     max_iterations ? max_iterations : min64(20 * t->M[0]->columns->size + 100, 50000),
                     .monitor = m};
  *out = &p->head;
  return OK;
}
