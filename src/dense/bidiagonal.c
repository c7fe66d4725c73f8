#include "dense/bidiagonal.h"

#include "linalg/lapack.h"

enum {
  LEAF = 25,                   /* the largest order that is not divided */
  LEAF_DOUBLES = 2 * LEAF + 4, /* for each row: n^2 + (n + 1)^2 <= n (2 n + 3) */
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
  return merge_in(at.n, at.extra, b->heads + at.first + at.n / 2, b->integers + row * MERGE_INTEGERS,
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
static PetscErrorCode apply(const bidiagonal *b, node at, side s, orientation op, local_vectors X, double *spare)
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
