/* Given the SVDs of a bidiagonal above and below its middle row, the whole is
 * orthogonally equivalent to a row z over a diagonal of poles, the first of them 0. The singular values of
 * that are the roots of a secular equation, and its vectors have a closed form, so O(n) numbers hold them
 * all.
 *
 * LAPACK's own compact form applies only U^T and V, a vector at a time, and deflates at 32 eps of the largest
 * value. Here all four products are matrix products, and deflation is at eps. */
#include "dense/bidiagonal.h"

#include "linalg/lapack.h"

#include <float.h>

enum {
  LEAF = 25,                   /* the largest order that is not divided */
  LEAF_DOUBLES = 2 * LEAF + 4, /* for each row: n^2 + (n + 1)^2 <= n (2 n + 3) */
  MERGE_INTEGERS = 3,          /* for each row of a merge */
  MERGE_DOUBLES = 7,
  STRIP = 96,   /* vectors that are made at a time */
  SHARED = 100, /* the order from which all processes look for roots */
};

/* ---- One merge ---- */

typedef struct merge_head {
  int kept, rotations; /* roots of the secular equation; rotations that deflated other poles */
  double cosine, sine; /* of the rotation that folds the extra column in */
} merge_head;

/* A view of the record, for n rows and n + extra columns. */
typedef struct {
  int n, extra;
  merge_head *head;
  int *source, *pairs; /* the row that each pole came from; the two rows of each rotation */
  double *angles;      /* its cosine and sine */
  double *poles, *z;
  double *roots, *above, *below; /* root j; that less pole j, and less pole j + 1 */
} merge;

/* Sets the rotation that moves all of *y into *x. */
static void fold(double *x, double *y, double *cosine, double *sine)
{
  const double length = hypot(*x, *y);
  *cosine = length > 0 ? *x / length : 1;
  *sine = length > 0 ? *y / length : 0;
  *x = length, *y = 0;
}

/* Sets aside the poles whose z is negligible, after folding together those that nearly coincide. d and z are
 * scaled to at most 1. */
static PetscErrorCode deflate(const merge *g, double *d, double *z)
{
  const int n = g->n, middle = n / 2;
  const double least = DBL_EPSILON;
  merge_head *h = g->head;
  SCRATCH(int, order, n);
  for (int i = 0; i < n; i++) d[i] = i == middle ? 0 : fmax(d[i], least);
  order_descending(n, d, order);
  if (g->extra) fold(z + middle, z + n, &h->cosine, &h->sine);
  z[middle] = copysign(fmax(fabs(z[middle]), least), z[middle]);
  g->source[0] = middle;
  h->kept = 1, h->rotations = 0;
  for (int k = n - 2, aside = n; k >= 0; k--) {
    const int i = order[k], before = g->source[h->kept - 1];
    if (fabs(z[i]) <= least) {
      g->source[--aside] = i;
    } else if (h->kept > 1 && d[i] - d[before] <= fmax(least, 4 * DBL_EPSILON * d[i])) {
      const int at = 2 * h->rotations++;
      fold(z + i, z + before, g->angles + at, g->angles + at + 1);
      g->pairs[at] = g->source[h->kept - 1] = i;
      g->pairs[at + 1] = g->source[--aside] = before;
    } else {
      g->source[h->kept++] = i;
    }
  }
  for (int i = 0; i < n; i++) g->poles[i] = d[g->source[i]], g->z[i] = z[g->source[i]];
  return OK;
}

/* Sets up the secular equation, in units of *scale, and leaves in `ends` those of the halves side by side. */
static PetscErrorCode set_up(const merge *g, double *d, double superdiagonal, local_vectors ends,
                             double *scale)
{
  const int n = g->n, middle = n / 2;
  const double diagonal = d[middle], row = fmax(fabs(diagonal), fabs(superdiagonal));
  *scale = row;
  for (int i = 0; i < n; i++) *scale = fmax(*scale, d[i]);
  const double unit = *scale > 0 ? *scale : 1;
  SCRATCH(double, z, n + 1);
  for (int i = 0; i < n + g->extra; i++) {
    double *inner = ends.values + 2 * (int64_t)i + (i <= middle);
    z[i] = (i <= middle ? diagonal : superdiagonal) / unit * *inner;
    *inner = 0;
  }
  for (int i = 0; i < n; i++) d[i] /= unit;
  return deflate(g, d, z);
}

/* 1 + sum z_i^2 / (pole_i^2 - x^2) at x = origin + offset, which rises through 0 between any two poles. */
static double secular_function(const merge *g, double origin, double offset, double *gaps)
{
  double sum = 1;
  for (int i = 0; i < g->head->kept; i++) {
    gaps[i] = (g->poles[i] - origin) - offset;
    sum += g->z[i] / gaps[i] * (g->z[i] / (g->poles[i] + origin + offset));
  }
  return sum;
}

/* LAPACK's root finder is known to give up on some harmless input. This cannot: it bisects the logarithm of
 * the distance from the nearer pole. No root is farther than `reach` above the last. */
static double bisect_root(const merge *g, int j, double reach, double *gaps)
{
  const bool last = j + 1 == g->head->kept;
  double far = last ? reach : (g->poles[j + 1] - g->poles[j]) / 2, near = DBL_MIN;
  const bool upper = !last && secular_function(g, g->poles[j], far, gaps) < 0;
  const double origin = g->poles[j + upper], sign = upper ? -1 : 1;
  for (int step = 0; step < 64; step++) {
    const double middle = far < 2 * near ? (near + far) / 2 : sqrt(near) * sqrt(far);
    *(sign * secular_function(g, origin, sign * middle, gaps) < 0 ? &near : &far) = middle;
  }
  secular_function(g, origin, sign * far, gaps);
  return origin + sign * far;
}

static PetscErrorCode find_roots(const merge *g, int first, int step)
{
  const int count = g->head->kept;
  SCRATCH(double, unit, 3 * (int64_t)count);
  double *gaps = unit + count, *work = gaps + count, square = 0;
  for (int i = 0; i < count; i++) square += g->z[i] * g->z[i];
  for (int i = 0; i < count; i++) unit[i] = g->z[i] / sqrt(square);
  for (int j = first; j < count; j += step) {
    g->roots[j] = secular_root(count, j, g->poles, unit, square, gaps, work);
    if (isnan(g->roots[j])) g->roots[j] = bisect_root(g, j, sqrt(square), gaps);
    g->above[j] = -gaps[j];
    g->below[j] = j + 1 < count ? -gaps[j + 1] : 0;
  }
  return OK;
}

static PetscErrorCode share_roots(MPI_Comm comm, const merge *g)
{
  int process, processes;
  TRY_MPI(MPI_Comm_rank(comm, &process));
  TRY_MPI(MPI_Comm_size(comm, &processes));
  TRY_MPI(MPI_Bcast(&g->head->kept, 1, MPI_INT, 0, comm));
  TRY_MPI(MPI_Bcast(g->poles, 2 * g->n, MPI_DOUBLE, 0, comm)); /* and z */
  TRY(find_roots(g, process, processes));
  return sum_all(comm, 3 * (int64_t)g->n, g->roots); /* and above, and below */
}

/* pole_i^2 - root_j^2, for all i. Each difference is taken through the pole beside the root, which keeps its
 * relative accuracy. */
static inline void square_gaps(const merge *g, int j, double *restrict gaps)
{
  const int count = g->head->kept;
  const double *restrict poles = g->poles, root = g->roots[j];
  for (int part = 0; part < (j + 1 < count ? 2 : 1); part++) {
    const double pole = poles[j + part], offset = part ? g->below[j] : g->above[j];
    const int begin = part ? j + 1 : 0, end = part ? count : j + 1;
#pragma omp simd
    for (int i = begin; i < end; i++) gaps[i] = ((poles[i] - pole) - offset) * (poles[i] + root);
  }
}

/* Replaces z by the one whose roots are exactly the computed ones, which makes the vectors orthogonal
 * (Gu and Eisenstat, 1995):
 * z_i^2 = prod_j (root_j^2 - pole_i^2) / prod_{j != i} (pole_j^2 - pole_i^2), in factors of at most 1. */
VECTORISED static void refit_z(const merge *g, double *restrict gaps, double *restrict products)
{
  const int count = g->head->kept;
  const double *restrict poles = g->poles;
  square_gaps(g, count - 1, products);
  for (int j = 0; j < count - 1; j++) {
    const double pair[] = {poles[j], poles[j + 1]};
    square_gaps(g, j, gaps);
#pragma omp simd
    for (int i = 0; i < count; i++) {
      const double other = i <= j ? pair[1] : pair[0];
      products[i] *= gaps[i] / ((poles[i] - other) * (poles[i] + other));
    }
  }
  for (int i = 0; i < count; i++) g->z[i] = copysign(sqrt(fabs(products[i])), g->z[i]);
}

/* Singular vector j: z_i / (pole_i^2 - root_j^2) on the right; on the left, -1 and then that times pole_i. */
VECTORISED static void secular_vector(const merge *g, side s, int j, double *restrict vector)
{
  const int count = g->head->kept;
  const double *restrict poles = g->poles, *restrict z = g->z, left = s == LEFT;
  square_gaps(g, j, vector);
  vector[0] = s == LEFT ? -1 : z[0] / vector[0];
  double squares = vector[0] * vector[0];
#pragma omp simd reduction(+ : squares)
  for (int i = 1; i < count; i++) {
    vector[i] = z[i] * (left * poles[i] + (1 - left)) / vector[i];
    squares += vector[i] * vector[i];
  }
  const double scale = 1 / sqrt(squares);
#pragma omp simd
  for (int i = 0; i < count; i++) vector[i] *= scale;
}

/* to <- op(S) from, where S holds those vectors, and is the identity on the poles that were set aside. */
static PetscErrorCode apply_secular(const merge *g, side s, orientation op, local_vectors from, double *to)
{
  const int64_t count = g->head->kept, width = from.count;
  memcpy(to + count * width, from.values + count * width, (size_t)((g->n - count) * width) * sizeof *to);
  const int64_t most = min64(count, min64(STRIP, 8 * width));
  SCRATCH(double, strip, most *count);
  for (int64_t first = 0; first < count; first += most) {
    const int64_t height = min64(most, count - first);
    for (int64_t j = 0; j < height; j++) secular_vector(g, s, (int)(first + j), strip + j * count);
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

static void apply_rotations(const merge *g, side s, orientation op, local_vectors X)
{
  const merge_head *h = g->head;
  const double sign = op == TRANSPOSED ? 1 : -1;
  if (s == RIGHT && g->extra)
    rotate(X.count, X.values + g->n / 2 * X.count, X.values + g->n * X.count, h->cosine, sign * h->sine);
  for (int step = 0; step < h->rotations; step++) {
    const int at = 2 * (op == TRANSPOSED ? step : h->rotations - 1 - step);
    rotate(X.count, X.values + g->pairs[at] * X.count, X.values + g->pairs[at + 1] * X.count, g->angles[at],
           sign * g->angles[at + 1]);
  }
}

/* U and V are products of the rotations, the permutation, and S. `spare` is as large as X. */
static PetscErrorCode merge_apply(const merge *g, side s, orientation op, local_vectors X, double *spare)
{
  const int64_t width = X.count;
  const size_t row = (size_t)width * sizeof *spare;
  if (op == TRANSPOSED) {
    apply_rotations(g, s, op, X);
    for (int i = 0; i < g->n; i++) memcpy(spare + i * width, X.values + g->source[i] * width, row);
    return apply_secular(g, s, op, (local_vectors){width, spare}, X.values);
  }
  TRY(apply_secular(g, s, op, X, spare));
  for (int i = 0; i < g->n; i++) memcpy(X.values + g->source[i] * width, spare + i * width, row);
  apply_rotations(g, s, op, X);
  return OK;
}

/* d holds the values of both halves around the middle row's diagonal entry, and then those of the whole.
 * `ends` holds the first and last rows of V likewise. They matter on the first process only, which shares out
 * the roots. */
static PetscErrorCode merge_make(MPI_Comm comm, const merge *g, double *d, double superdiagonal,
                                 local_vectors ends)
{
  const bool first = is_first_process(comm);
  double scale = 0;
  if (first) TRY(set_up(g, d, superdiagonal, ends, &scale));
  if (g->n >= SHARED) TRY(share_roots(comm, g));
  if (!first) return OK;
  if (g->n < SHARED) TRY(find_roots(g, 0, 1));
  SCRATCH(double, work, 2 * (int64_t)g->n);
  refit_z(g, work, work + g->n);
  TRY(merge_apply(g, RIGHT, TRANSPOSED, ends, work));
  for (int i = 0; i < g->n; i++) d[i] = scale * (i < g->head->kept ? g->roots[i] : g->poles[i]);
  return OK;
}

/* ---- The tree ---- */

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
  const int64_t n = at.n, row = (int64_t)at.level * b->n + at.first;
  int *integers = b->integers + row * MERGE_INTEGERS;
  double *doubles = b->doubles + row * MERGE_DOUBLES;
  return (merge){.n = at.n,
                 .extra = at.extra,
                 .head = b->heads + at.first + at.n / 2,
                 .source = integers,
                 .pairs = integers + n,
                 .angles = doubles,
                 .poles = doubles + 2 * n,
                 .z = doubles + 3 * n,
                 .roots = doubles + 4 * n,
                 .above = doubles + 5 * n,
                 .below = doubles + 6 * n};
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

/* What goes up the tree. */
typedef struct {
  MPI_Comm comm;
  double *e, *ends; /* the superdiagonal; the first and last rows of V, side by side */
} ascent;

static PetscErrorCode factor_leaf(bidiagonal *b, node at, const ascent *a)
{
  const int columns = at.n + at.extra;
  double *Ut = leaf_of(b, at, LEFT), *V = leaf_of(b, at, RIGHT), *ends = a->ends + 2 * (int64_t)at.first;

  TRY(bidiagonal_iterate(at.n, at.extra, b->sigma + at.first, a->e + at.first, Ut, V));
  for (int i = 0; i < columns; i++, ends += 2) ends[0] = V[i], ends[1] = V[(columns - 1) * columns + i];
  return OK;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static PetscErrorCode factor(bidiagonal *b, node at, const ascent *a)
{
  if (at.n <= LEAF) return is_first_process(a->comm) ? factor_leaf(b, at, a) : OK;
  TRY(factor(b, upper_half(at), a));
  TRY(factor(b, lower_half(at), a));
  const merge g = merge_of(b, at);
  return merge_make(a->comm, &g, b->sigma + at.first, a->e[at.first + at.n / 2],
                    (local_vectors){2, a->ends + 2 * (int64_t)at.first});
}

/* The first process's result is everybody's: on unlike processors, signs could differ. */
PetscErrorCode bidiagonal_factor(MPI_Comm comm, bidiagonal *b, const double *d, const double *e)
{
  const int64_t n = b->n;
  SCRATCH(double, work, 3 * n);
  memcpy(b->sigma, d, (size_t)n * sizeof *d);
  memcpy(work, e, (size_t)n * sizeof *e);
  TRY(factor(b, (node){.n = b->n}, &(ascent){comm, work, work + n}));

  TRY_MPI(MPI_Bcast(b->sigma, (int)(b->bytes / sizeof(int)), MPI_INT, 0, comm));
  return OK;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static PetscErrorCode apply(const bidiagonal *b, node at, side s, orientation op, local_vectors X,
                            double *spare)
{
  const local_vectors own = {X.count, X.values + at.first * X.count};
  if (at.n <= LEAF) {
    const int64_t n = at.n + (s == RIGHT && at.extra);
    memcpy(spare, own.values, (size_t)(n * X.count) * sizeof *spare);
    return gemm((s == RIGHT) == (op == PLAIN) ? PLAIN : TRANSPOSED, PLAIN, n, X.count, n, 1,
                leaf_of(b, at, s), n, spare, X.count, 0, own.values, X.count);
  }
  const merge g = merge_of(b, at);
  if (op == PLAIN) TRY(merge_apply(&g, s, op, own, spare));
  TRY(apply(b, upper_half(at), s, op, X, spare));
  TRY(apply(b, lower_half(at), s, op, X, spare));
  return op == TRANSPOSED ? merge_apply(&g, s, op, own, spare) : OK;
}

PetscErrorCode bidiagonal_apply(const bidiagonal *b, side s, orientation op, local_vectors X)
{
  if (X.count == 0) return OK;
  SCRATCH(double, spare, b->n *X.count);
  return apply(b, (node){.n = b->n}, s, op, X, spare);
}
