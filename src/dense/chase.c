/* Sweep s clears row s beyond the superdiagonal, then chases the bulge that this makes down the band, with a
 * reflector from each side for every WIDTH rows. Reflector k of the sweep acts on the WIDTH indices from
 * s + 1 + k WIDTH. The band is padded with zeros, so that all have the same length, and each is stored with
 * tau in the place of its leading 1. Sweeps are kept in batches of WIDTH, which go to the processes in turn.
 *
 * One process chases. The result is too sensitive to rounding for copies on unlike processors to agree. */
#include "dense/chase.h"

#include "linalg/lapack.h"

enum { WIDTH = CYCLIC_TILE, STRIDE = 3 * WIDTH, TAG = 7201 };

/* Into each instruction set's copy of the caller. */
#define INLINED static inline __attribute__((always_inline))

static int64_t batches(const chase *c)
{
  return (c->n - 1 + WIDTH - 1) / WIDTH;
}

/* Doubles of one side: WIDTH sweeps, each with as many reflectors as the first. */
static int64_t batch_size(const chase *c, int64_t batch)
{
  return (batches(c) - batch) * WIDTH * WIDTH;
}

static int64_t band_size(const chase *c)
{
  return (c->n + 2 * (int64_t)WIDTH) * (STRIDE + 1);
}

/* Whether a sweep has a reflector from this index on. One of length 1 would change nothing. */
static bool reaches(const chase *c, int64_t index)
{
  return index < c->n - 1;
}

PetscErrorCode chase_create(MPI_Comm comm, int64_t n, chase *out)
{
  *out = (chase){.comm = comm, .n = n};
  TRY_MPI(MPI_Comm_rank(comm, &out->process));
  TRY_MPI(MPI_Comm_size(comm, &out->processes));
  for (int64_t batch = out->process; batch < batches(out); batch += out->processes)
    out->size += batch_size(out, batch);
  for (side s = LEFT; s <= RIGHT; s++) NEW(out->reflectors[s], max64(1, out->size));
  return OK;
}

void chase_destroy(chase *c)
{
  for (side s = LEFT; s <= RIGHT; s++) free_scratch(&c->reflectors[s]);
  free_scratch(&c->band);
}

/* Reflects the WIDTH rows of A, which have `width` entries, at most WIDTH. */
INLINED void reflect_columns(const double *restrict reflector, int width, double *restrict A, int64_t stride)
{
  double w[WIDTH];
  for (int j = 0; j < width; j++) w[j] = A[j];
  for (int i = 1; i < WIDTH; i++)
#pragma omp simd
    for (int j = 0; j < width; j++) w[j] += reflector[i] * A[i * stride + j];
  for (int j = 0; j < width; j++) A[j] -= w[j] *= reflector[0];
  for (int i = 1; i < WIDTH; i++)
#pragma omp simd
    for (int j = 0; j < width; j++) A[i * stride + j] -= reflector[i] * w[j];
}

/* Reflects `count` vectors that are contiguous, and `stride` apart. */
INLINED void reflect_rows(const double *restrict reflector, int64_t count, double *restrict A, int64_t stride)
{
  double v[WIDTH];
  for (int j = 0; j < WIDTH; j++) v[j] = j ? reflector[j] : 1;
  for (int64_t i = 0; i < count; i++) {
    double dot = 0;
#pragma omp simd reduction(+ : dot)
    for (int j = 0; j < WIDTH; j++) dot += v[j] * A[i * stride + j];
    dot *= reflector[0];
#pragma omp simd
    for (int j = 0; j < WIDTH; j++) A[i * stride + j] -= dot * v[j];
  }
}

/* Makes the reflector that clears all but the first of WIDTH entries, and returns what that one becomes. */
static inline double annihilate(const double *entries, int64_t stride, double *reflector)
{
  for (int64_t i = 0; i < WIDTH; i++) reflector[i] = entries[i * stride];
  const double tau = householder(WIDTH, reflector), survivor = reflector[0];
  reflector[0] = tau;
  return survivor;
}

static inline void leave_only(double survivor, double *entries, int64_t stride)
{
  for (int64_t i = 0; i < WIDTH; i++) entries[i * stride] = i ? 0 : survivor;
}

/* Entry (i, j) is A[i * STRIDE + j]. */
VECTORISED static void sweep(const chase *c, int64_t row, double *A, double *left, double *right)
{
  for (int64_t at = row + 1; reaches(c, at); row = at, at += WIDTH, left += WIDTH, right += WIDTH) {
    double *top = A + row * STRIDE + at, *corner = A + at * STRIDE + at;
    leave_only(annihilate(top, 1, right), top, 1);
    reflect_rows(right, at + WIDTH - row - 1, top + STRIDE, STRIDE);
    const double survivor = annihilate(corner, STRIDE, left);
    reflect_columns(left, WIDTH, corner, STRIDE);
    reflect_columns(left, WIDTH, corner + WIDTH, STRIDE);
    leave_only(survivor, corner, STRIDE);
  }
}

/* Makes one batch on the first process, and leaves it with its owner, at `offset`. */
static PetscErrorCode run_batch(chase *c, int64_t batch, int64_t offset, double *A, double *spare)
{
  const int owner = (int)(batch % c->processes);
  const int64_t size = batch_size(c, batch);
  double *made[2] = {spare, spare + size};
  for (side s = LEFT; c->process == owner && s <= RIGHT; s++) made[s] = c->reflectors[s] + offset;
  for (int64_t i = 0; c->process == 0 && i < WIDTH; i++)
    sweep(c, batch * WIDTH + i, A, made[LEFT] + i * size / WIDTH, made[RIGHT] + i * size / WIDTH);
  for (side s = LEFT; owner != 0 && s <= RIGHT; s++) {
    if (c->process == 0) TRY_MPI(MPI_Send(made[s], (int)size, MPI_DOUBLE, owner, TAG, c->comm));
    if (c->process == owner)
      TRY_MPI(MPI_Recv(made[s], (int)size, MPI_DOUBLE, 0, TAG, c->comm, MPI_STATUS_IGNORE));
  }
  return OK;
}

PetscErrorCode chase_run(chase *c, const band *b, monitor *m, double *d, double *e)
{
  SCRATCH(double, spare, 2 * batch_size(c, 0) + 1);
  if (!c->band) {
    NEW(c->band, band_size(c));
    TRY(band_gather(b, STRIDE, c->band));
  }
  for (int64_t batch = 0, offset = 0; batch < batches(c); batch++) {
    if (batch == c->done) {
      TRY(poll_fraction(m, 1 - pow(1 - (double)batch / (double)batches(c), 2)));
      TRY(run_batch(c, batch, offset, c->band, spare));
      c->done++;
    }
    if (batch % c->processes == c->process) offset += batch_size(c, batch);
  }
  for (int64_t i = 0; i < c->n; i++) {
    d[i] = c->band[i * STRIDE + i];
    e[i] = c->band[i * STRIDE + i + 1];
  }
  FREE(c->band);
  TRY_MPI(MPI_Bcast(d, (int)c->n, MPI_DOUBLE, 0, c->comm));
  TRY_MPI(MPI_Bcast(e, (int)c->n, MPI_DOUBLE, 0, c->comm));
  return OK;
}

/* Reflector k of a sweep must follow k and k + 1 of the sweeps before it, and commutes with those below k.
 * So Q^T may take all the last reflectors of a batch first, and work upwards through rows that stay in
 * cache. */
VECTORISED static void apply_batch(const chase *c, int64_t batch, const double *reflectors, orientation op,
                                   local_vectors X)
{
  const int64_t depth = batches(c) - batch, count = depth * WIDTH;
  for (int64_t first = 0; first < X.count; first += WIDTH)
    for (int64_t step = 0; step < count; step++) {
      const int64_t order = op == TRANSPOSED ? step : count - 1 - step;
      const int64_t k = depth - 1 - order / WIDTH, i = order % WIDTH, at = (batch + k) * WIDTH + i + 1;
      if (!reaches(c, at)) continue;
      const double *reflector = reflectors + (i * depth + k) * WIDTH;
      double *rows = X.values + at * X.count + first;
      if (X.count == 1)
        reflect_rows(reflector, 1, rows, 0);
      else if (first + WIDTH <= X.count)
        reflect_columns(reflector, WIDTH, rows, X.count);
      else
        reflect_columns(reflector, (int)(X.count - first), rows, X.count);
    }
}

/* Moves the vectors, with their padding, from one process to another. */
static PetscErrorCode hand_over(const chase *c, local_vectors X, int from, int to)
{
  const int size = (int)((c->n + CHASE_PADDING) * X.count);
  if (from == to) return OK;
  if (c->process == from) TRY_MPI(MPI_Send(X.values, size, MPI_DOUBLE, to, TAG, c->comm));
  if (c->process == to) TRY_MPI(MPI_Recv(X.values, size, MPI_DOUBLE, from, TAG, c->comm, MPI_STATUS_IGNORE));
  return OK;
}

PetscErrorCode chase_apply(const chase *c, side s, orientation op, int64_t total, local_vectors X, monitor *m)
{
  const bool travel = total <= CHASE_FEW;
  SCRATCH(double, spare, travel ? (c->n + CHASE_PADDING) * total : batch_size(c, 0) + 1);
  if (travel && c->process != 0) X = (local_vectors){total, spare};
  double *own = c->reflectors[s] + (op == PLAIN ? c->size : 0);
  int holder = 0;
  for (int64_t i = 0; i < batches(c); i++) {
    const int64_t batch = op == PLAIN ? batches(c) - 1 - i : i, size = batch_size(c, batch);
    const int owner = (int)(batch % c->processes);
    double *reflectors = spare;
    if (owner == c->process) {
      reflectors = op == PLAIN ? own - size : own;
      own += op == PLAIN ? -size : size;
    }
    if (travel) {
      TRY(hand_over(c, X, holder, owner));
      holder = owner;
    } else {
      TRY_MPI(MPI_Bcast(reflectors, (int)size, MPI_DOUBLE, owner, c->comm));
    }
    if (!travel || owner == c->process) apply_batch(c, batch, reflectors, op, X);
    TRY(poll_fraction(m, NAN));
  }
  return hand_over(c, X, holder, 0);
}

/* The batches that are done, in order. Each process takes one of its own in each round. */
static PetscErrorCode store_reflectors(const chase *c, const char *name, double *own, store *s)
{
  const int64_t word = sizeof *own;
  if (store_version(s) == 1) return store_local(s, name, own, (size_t)(c->size * word));
  int64_t total = 0, before = 0;
  for (int64_t batch = 0; batch < c->done; batch++) total += batch_size(c, batch);
  TRY(store_begin(s, name, total * word));
  for (int64_t round = 0, passed = 0; round < c->done; round += c->processes) {
    const int64_t batch = round + c->process, size = batch < c->done ? batch_size(c, batch) : 0;
    while (size && passed < batch) before += batch_size(c, passed++);
    TRY(store_piece(s, before * word, own, size * word));
    own += size;
  }
  return store_end(s);
}

PetscErrorCode chase_store(chase *c, store *s)
{
  if (store_version(s) == 1)
    c->done = batches(c);
  else
    TRY(store_shared(s, "chase.done", &c->done, sizeof c->done));
  if (c->done < batches(c)) {
    if (store_reading(s)) NEW(c->band, band_size(c));
    TRY(store_shared(s, "chase.band", c->band, (size_t)band_size(c) * sizeof *c->band));
  }
  TRY(store_reflectors(c, "chase.left", c->reflectors[LEFT], s));
  return store_reflectors(c, "chase.right", c->reflectors[RIGHT], s);
}
