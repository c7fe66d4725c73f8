#include "routes/factor/cholesky.h"

#include "linalg/triangle.h"

/* The rows below a supernode s are columns of later ones. Rows [begin, end) of s are columns of `target`, and
 * its panel has all the rows of s from `begin` on. The block of those rows and columns is `height` x `width`.
 */
typedef struct {
  const supernode *target;
  int64_t begin, end, height, width;
  int64_t *starts; /* for each of its rows: add a column's index to get the entry's place */
  double *values;  /* room for it, row-major */
} overlap;

static void overlap_destroy(overlap *o)
{
  free_scratch(&o->starts);
  free_scratch(&o->values);
}

static PetscErrorCode overlap_create(const analysis *a, overlap *o)
{
  NEW(o->starts, a->tallest + 1);
  NEW(o->values, a->tallest * a->widest + 1);
  return OK;
}

/* Moves on to the next target; or gives false after the last, and is then ready for another s. */
static bool next_overlap(const analysis *a, const supernode *s, overlap *o)
{
  if (o->end == s->height) {
    o->end = 0;
    return false;
  }
  o->begin = o->end;
  const supernode *t = o->target = &a->supernodes[a->owner[s->rows[o->begin]]];
  while (o->end < s->height && s->rows[o->end] < t->first + t->width) o->end++;
  o->height = s->height - o->begin;
  o->width = o->end - o->begin;
  for (int64_t i = o->begin, k = 0; i < s->height; i++) {
    while (i >= o->end && t->rows[k] < s->rows[i]) k++;
    const int64_t index = i < o->end ? s->rows[i] - t->first : t->width + k;
    o->starts[i - o->begin] = t->at + index * t->width - t->first;
  }
  return true;
}

static int64_t below_square(const supernode *s)
{
  return s->at + (int64_t)s->width * s->width;
}

VECTORISED static void subtract_overlap(const supernode *s, const overlap *o, double *values)
{
  const int32_t *columns = s->rows + o->begin;
  const bool consecutive = columns[o->width - 1] - columns[0] == o->width - 1;
  for (int64_t i = 0; i < o->height; i++) {
    const double *from = o->values + i * o->width;
    if (consecutive)
      add_multiple(o->width, -1, from, values + (o->starts[i] + columns[0]));
    else
      for (int64_t j = 0; j < o->width; j++) values[o->starts[i] + columns[j]] -= from[j];
  }
}

/* Right-looking: each panel, once factored, updates the later ones. */
PetscErrorCode cholesky_factor(const analysis *a, double *values, bool *positive)
{
  SCOPED(overlap_destroy) overlap o = {0};
  TRY(overlap_create(a, &o));
  for (const supernode *s = a->supernodes; s < a->supernodes + a->count; s++) {
    const int64_t w = s->width;
    double *square = values + s->at, *below = values + below_square(s);
    *positive = triangle_factor(s->width, square);
    if (!*positive) break;
    triangle_divide(TRANSPOSED, s->height, s->width, square, below);
    while (next_overlap(a, s, &o)) {
      const double *rows = below + o.begin * w;
      TRY(gemm(PLAIN, TRANSPOSED, o.height, o.width, w, 1, rows, w, rows, w, 0, o.values, o.width));
      subtract_overlap(s, &o, values);
    }
  }
  return OK;
}

/* Y <- F^-1 Y, in the new order. `work` has a row for each row below a panel. */
static PetscErrorCode solve_forward(const analysis *a, const double *F, int64_t width, double *Y,
                                    double *work)
{
  for (const supernode *s = a->supernodes; s < a->supernodes + a->count; s++) {
    double *y = Y + s->first * width;
    triangle_solve(PLAIN, s->width, (int)width, F + s->at, y);
    TRY(gemm(PLAIN, PLAIN, s->height, width, s->width, 1, F + below_square(s), s->width, y, width, 0, work,
             width));
    for (int64_t i = 0; i < s->height; i++) add_multiple(width, -1, work + i * width, Y + s->rows[i] * width);
  }
  return OK;
}

/* Y <- F^-T Y */
static PetscErrorCode solve_backward(const analysis *a, const double *F, int64_t width, double *Y,
                                     double *work)
{
  for (int64_t node = a->count - 1; node >= 0; node--) {
    const supernode *s = &a->supernodes[node];
    double *y = Y + s->first * width;
    for (int64_t i = 0; i < s->height; i++)
      for (int64_t t = 0; t < width; t++) work[i * width + t] = Y[s->rows[i] * width + t];
    if (s->height)
      TRY(gemm(TRANSPOSED, PLAIN, s->width, width, s->height, -1, F + below_square(s), s->width, work, width,
               1, y, width));
    triangle_solve(TRANSPOSED, s->width, (int)width, F + s->at, y);
  }
  return OK;
}

PetscErrorCode cholesky_solve(const analysis *a, const double *F, int64_t width, double *X)
{
  SCRATCH(double, Y, a->n *width);
  SCRATCH(double, work, a->tallest *width + 1);
  for (int64_t j = 0; j < a->n; j++)
    for (int64_t t = 0; t < width; t++) Y[a->position[j] * width + t] = X[j * width + t];
  TRY(solve_forward(a, F, width, Y, work));
  TRY(solve_backward(a, F, width, Y, work));
  for (int64_t j = 0; j < a->n; j++)
    for (int64_t t = 0; t < width; t++) X[j * width + t] = Y[a->position[j] * width + t];
  return OK;
}

double cholesky_log_det(const analysis *a, const double *F)
{
  double sum = 0;
  for (const supernode *s = a->supernodes; s < a->supernodes + a->count; s++)
    for (int64_t j = 0; j < s->width; j++) sum += log(F[s->at + j * s->width + j]);
  return 2 * sum;
}

/* Z21 <- -Z22 F21, where Z22 is the inverse on the rows below s. Later panels hold its lower blocks. */
static PetscErrorCode multiply_by_later(const analysis *a, const supernode *s, const double *F21, overlap *o,
                                        double *Z)
{
  const int64_t w = s->width;
  double *Z21 = Z + below_square(s);
  while (next_overlap(a, s, o)) {
    for (int64_t i = 0; i < o->height; i++)
      for (int64_t j = 0; j < o->width; j++)
        o->values[i * o->width + j] = Z[o->starts[i] + s->rows[o->begin + j]];
    TRY(gemm(PLAIN, PLAIN, o->height, w, o->width, -1, o->values, o->width, F21 + o->begin * w, w, 1,
             Z21 + o->begin * w, w));
    if (o->end < s->height)
      TRY(gemm(TRANSPOSED, PLAIN, o->width, w, s->height - o->end, -1, o->values + o->width * o->width,
               o->width, F21 + o->end * w, w, 1, Z21 + o->begin * w, w));
  }
  return OK;
}

/* The recurrences of Takahashi, Fagan and Chen (1973), by panels, from the last. Z F = F^-T gives
 *
 *   Z21 = -Z22 F21 F11^-1,    Z11 = (F11^-T - Z21^T F21) F11^-1. */
PetscErrorCode cholesky_invert(const analysis *a, const double *F, double *Z)
{
  SCOPED(overlap_destroy) overlap o = {0};
  TRY(overlap_create(a, &o));
  TRY(PetscArrayzero(Z, a->entries));
  for (int64_t node = a->count - 1; node >= 0; node--) {
    const supernode *s = &a->supernodes[node];
    const int64_t w = s->width;
    const double *F11 = F + s->at, *F21 = F + below_square(s);
    double *Z11 = Z + s->at, *Z21 = Z + below_square(s);
    TRY(multiply_by_later(a, s, F21, &o, Z));
    triangle_divide(PLAIN, s->height, s->width, F11, Z21);
    for (int64_t j = 0; j < w; j++) Z11[j * w + j] = 1;
    triangle_divide(TRANSPOSED, s->width, s->width, F11, Z11);
    if (s->height) TRY(gemm(TRANSPOSED, PLAIN, w, w, s->height, -1, Z21, w, F21, w, 1, Z11, w));
    triangle_divide(PLAIN, s->width, s->width, F11, Z11);
    for (int64_t i = 0; i < w; i++)
      for (int64_t j = 0; j < i; j++) Z11[j * w + i] = Z11[i * w + j];
  }
  return OK;
}
