#include "dense/bidiagonal.h"

#include <float.h>

enum {
  LEAF = 25,                    /* the largest order that is not divided */
  LEAF_DOUBLES = 2 * LEAF + 4,  /* for each row: n^2 + (n + 1)^2 <= n (2 n + 3) */
  STRIP = 96,                   /* vectors of a merge that are made at a time */
};

/* Rows [first, first + n) and as many columns, with one more if `extra`. */
typedef struct {
  int first, n, extra, level;
} node;

static node upper_half(node at)
{
  return (node){at.first, at.n / 2, 1, at.level + 1};
}

static node lower_half(node at)
{
  return (node){at.first + at.n / 2 + 1, at.n - at.n / 2 - 1, at.extra, at.level + 1};
}

static merge merge_of(const bidiagonal *b, node at)
{
  const int64_t row = (int64_t)at.level * b->n + at.first;
  return merge_in(at.n, b->heads + at.first + at.n / 2, b->integers + row * MERGE_INTEGERS,
                  b->doubles + row * MERGE_DOUBLES);
}

static double *leaf_of(const bidiagonal *b, node at, side s)
{
  return b->leaves + (int64_t)at.first * LEAF_DOUBLES + (s == LEFT ? 0 : at.n * at.n);
}

PetscErrorCode bidiagonal_create(int64_t n, bidiagonal *out)
{
  *out = (bidiagonal){.n = (int)n};
  for (int64_t size = n; size > LEAF; size /= 2) out->levels++;
  const int64_t rows = out->levels * n, doubles = n * (1 + LEAF_DOUBLES) + rows * MERGE_DOUBLES;
  out->bytes = (size_t)doubles * sizeof(double) + (size_t)n * sizeof(merge_head) +
               (size_t)rows * MERGE_INTEGERS * sizeof(int);
  TRY(PetscCalloc(out->bytes, &out->sigma));
  out->leaves = out->sigma + n;
  out->doubles = out->leaves + n * LEAF_DOUBLES;
  out->heads = (merge_head *)(out->sigma + doubles);
  out->integers = (int *)(out->heads + n);
  return OK;
}

void bidiagonal_destroy(bidiagonal *b)
{
  free_scratch(&b->sigma);
}

/* What the merges pass up the tree: the first and last rows of V, and the order of the values. */
typedef struct {
  double *e, *first, *last;
  int *order;
  bool converged;
} ascent;

static PetscErrorCode factor_leaf(bidiagonal *b, node at, ascent *a)
{
  const int columns = at.n + at.extra;
  double *Ut = leaf_of(b, at, LEFT), *V = leaf_of(b, at, RIGHT);
  for (int i = 0; i < at.n; i++) Ut[i * at.n + i] = 1;
  for (int i = 0; i < columns; i++) V[i * columns + i] = 1;
  TRY(bidiagonal_iterate(at.n, at.extra, b->sigma + at.first, a->e + at.first, at.n, Ut, columns, V));
  for (int i = 0; i < columns; i++) {
    a->first[at.first + i] = V[i];
    a->last[at.first + i] = V[(columns - 1) * columns + i];
  }
  for (int i = 0; i < at.n; i++) a->order[at.first + i] = i + 1;
  return OK;
}

static PetscErrorCode factor(bidiagonal *b, node at, ascent *a) /* NOLINT(misc-no-recursion) */
{
  if (at.n <= LEAF) return factor_leaf(b, at, a);
  TRY(factor(b, upper_half(at), a));
  TRY(factor(b, lower_half(at), a));
  if (!a->converged) return OK;
  return bidiagonal_merge(at.n, at.extra, b->sigma + at.first, a->e + at.first, a->first + at.first,
                          a->last + at.first, a->order + at.first, merge_of(b, at), &a->converged);
}

/* A merge divides by its largest entry, so none of the diagonal may be zero. */
static PetscErrorCode factor_scaled(bidiagonal *b, const double *d, const double *e, bool *converged)
{
  const int64_t n = b->n;
  double largest = 0;
  for (int64_t i = 0; i < n; i++) largest = fmax(largest, fmax(fabs(d[i]), fabs(e[i])));
  const double scale = largest > 0 ? largest : 1, least = DBL_EPSILON / 2;
  SCRATCH(double, work, 3 * n);
  SCRATCH(int, order, n);
  ascent a = {work, work + n, work + 2 * n, order, true};
  for (int64_t i = 0; i < n; i++) {
    b->sigma[i] = copysign(fmax(fabs(d[i] / scale), least), d[i]);
    a.e[i] = e[i] / scale;
  }
  TRY(factor(b, (node){.n = b->n}, &a));
  for (int64_t i = 0; i < n; i++) b->sigma[i] *= largest;
  *converged = a.converged;
  return OK;
}

PetscErrorCode bidiagonal_factor(MPI_Comm comm, bidiagonal *b, const double *d, const double *e,
                                 bool *converged)
{
  if (is_first_process(comm)) TRY(factor_scaled(b, d, e, converged));
  TRY_MPI(MPI_Bcast(converged, 1, MPI_C_BOOL, 0, comm));
  TRY_MPI(MPI_Bcast(b->sigma, (int)(b->bytes / sizeof(int)), MPI_INT, 0, comm));
  return OK;
}

/* Singular vector j of a merge: z_i / (pole_i^2 - root_j^2), times pole_i on the left. Each difference is
 * taken through the pole beside the root, which keeps its relative accuracy and so the orthogonality. */
VECTORISED static void secular_vector(const merge *g, side s, int j, double *restrict vector)
{
  const int count = g->head->kept;
  const double *restrict poles = g->poles, *restrict z = g->z, root = g->roots[j];
  for (int part = 0; part < (j + 1 < count ? 2 : 1); part++) {
    const double pole = poles[j + part], offset = part ? g->below[j] : g->above[j];
    const int begin = part ? j + 1 : 0, end = part ? count : j + 1;
#pragma omp simd
    for (int i = begin; i < end; i++) vector[i] = z[i] / (((poles[i] - pole) - offset) * (poles[i] + root));
  }
  double squares = 0;
#pragma omp simd reduction(+ : squares)
  for (int i = 1; i < count; i++) {
    vector[i] *= s == LEFT ? poles[i] : 1;
    squares += vector[i] * vector[i];
  }
  if (s == LEFT) vector[0] = -1;
  const double scale = 1 / sqrt(squares + vector[0] * vector[0]);
  for (int i = 0; i < count; i++) vector[i] *= scale;
}

/* to <- op(S) from over the n rows of a merge, where S is the identity on the deflated ones. */
static PetscErrorCode apply_secular(const merge *g, int n, side s, orientation op, bundle from, double *to)
{
  const int64_t count = g->head->kept, width = from.count;
  memcpy(to + count * width, from.values + count * width, (size_t)((n - count) * width) * sizeof *to);
  SCRATCH(double, strip, STRIP *count);
  for (int64_t first = 0; first < count; first += STRIP) {
    const int64_t height = min64(STRIP, count - first);
    for (int64_t j = 0; j < height; j++) secular_vector(g, s, (int)(first + j), strip + j * count);
    if (count == 1) strip[0] = s == LEFT && g->z[0] < 0 ? -1 : 1;
    if (op == TRANSPOSED)
      TRY(gemm(PLAIN, PLAIN, height, width, count, 1, strip, count, from.values, width, 0, to + first * width,
               width));
    else
      TRY(gemm(TRANSPOSED, PLAIN, count, width, height, 1, strip, count, from.values + first * width, width,
               first > 0, to, width));
  }
  return OK;
}

static void rotate(int64_t width, double *x, double *y, double cosine, double sine)
{
  for (int64_t j = 0; j < width; j++) {
    const double rotated = cosine * x[j] + sine * y[j];
    y[j] = cosine * y[j] - sine * x[j];
    x[j] = rotated;
  }
}

static void apply_deflation(const merge *g, int n, orientation op, bundle X)
{
  const int count = g->head->rotations;
  for (int step = 0; step < count; step++) {
    const int i = op == TRANSPOSED ? step : count - 1 - step;
    rotate(X.count, X.values + (g->pairs[n + i] - 1) * X.count, X.values + (g->pairs[i] - 1) * X.count,
           g->angles[n + i], op == TRANSPOSED ? g->angles[i] : -g->angles[i]);
  }
}

/* The row of the halves that becomes row i of the secular problem. */
static int64_t source_row(const merge *g, int n, int i)
{
  return i ? g->source[i] - 1 : n / 2;
}

/* A merge is the product of rotations, a permutation, on the right a rotation of the extra column, and S. */
static PetscErrorCode apply_merge(const merge *g, node at, side s, orientation op, bundle X, double *spare)
{
  const int64_t width = X.count;
  const size_t row = (size_t)width * sizeof *spare;
  const bool extra = s == RIGHT && at.extra;
  if (op == TRANSPOSED) {
    apply_deflation(g, at.n, op, X);
    for (int i = 0; i < at.n; i++) memcpy(spare + i * width, X.values + source_row(g, at.n, i) * width, row);
    if (extra) rotate(width, spare, X.values + at.n * width, g->head->cosine, -g->head->sine);
    return apply_secular(g, at.n, s, op, (bundle){width, spare}, X.values);
  }
  TRY(apply_secular(g, at.n, s, op, X, spare));
  if (extra) rotate(width, spare, X.values + at.n * width, g->head->cosine, g->head->sine);
  for (int i = 0; i < at.n; i++) memcpy(X.values + source_row(g, at.n, i) * width, spare + i * width, row);
  apply_deflation(g, at.n, op, X);
  return OK;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static PetscErrorCode apply(const bidiagonal *b, node at, side s, orientation op, bundle X, double *spare)
{
  const bundle own = {X.count, X.values + at.first * X.count};
  if (at.n <= LEAF) {
    const int64_t n = at.n + (s == RIGHT && at.extra);
    memcpy(spare, own.values, (size_t)(n * X.count) * sizeof *spare);
    return gemm((s == RIGHT) == (op == PLAIN) ? PLAIN : TRANSPOSED, PLAIN, n, X.count, n, 1, leaf_of(b, at, s),
                n, spare, X.count, 0, own.values, X.count);
  }
  const merge g = merge_of(b, at);
  if (op == PLAIN) TRY(apply_merge(&g, at, s, op, own, spare));
  TRY(apply(b, upper_half(at), s, op, X, spare));
  TRY(apply(b, lower_half(at), s, op, X, spare));
  return op == TRANSPOSED ? apply_merge(&g, at, s, op, own, spare) : OK;
}

PetscErrorCode bidiagonal_apply(const bidiagonal *b, side s, orientation op, bundle X)
{
  if (X.count == 0) return OK;
  SCRATCH(double, spare, b->n *X.count);
  return apply(b, (node){.n = b->n}, s, op, X, spare);
}
