#include "validate/folds.h"

#include "parallel/random.h"

enum { MAX_LABELS = 10000 };

/* A random permutation of [0, size): a Feistel network, walked until it lands inside. */
static int64_t shuffled(uint64_t stream, int64_t size, int64_t index)
{
  int half = 1;
  while ((int64_t)1 << 2 * half < size) half++;
  const int64_t mask = ((int64_t)1 << half) - 1;
  do {
    for (int round = 0; round < 6; round++) {
      const int64_t low = index & mask;
      index = low << half |
              ((index >> half) ^ (int64_t)(random_bits(random_bits(stream, round), low) & (uint64_t)mask));
    }
  } while (index >= size);
  return index;
}

/* As in even_start, the first size % count runs are one longer. */
static int64_t run_of(int64_t size, int64_t count, int64_t index)
{
  const int64_t length = size / count, longer = size % count;
  return index < longer * (length + 1) ? index / (length + 1) : (index - longer) / length;
}

static PetscErrorCode number_labels(const block *given, folds *f)
{
  SCOPED(labels_destroy) labels found = {0};
  TRY(labels_create(given, &found));
  if (found.count > MAX_LABELS) return refuse("the folds have more than %d different labels", MAX_LABELS);
  f->count = found.count;
  block_replace(&f->label, &found.index);
  return OK;
}

static PetscErrorCode check_split(const block *weights, const block *label)
{
  double range[] = {-INFINITY, -INFINITY};
  for (int64_t i = 0; i < label->rows->count; i++) {
    if (weights->values && weights->values[i] == 0) continue;
    range[0] = fmax(range[0], label->values[i]);
    range[1] = fmax(range[1], -label->values[i]);
  }
  TRY(reduce_all(label->rows->comm, MPI_MAX, 2, range));
  if (range[0] > -range[1]) return OK;
  return refuse("cross-validation needs rows of positive weight in at least two folds");
}

PetscErrorCode folds_create(const inputs *in, int64_t count, bool shuffle, uint64_t seed, folds *f)
{
  const layout *rows = in->A->rows;
  TRY(block_create(rows, 1, &f->label));
  if (in->folds.values) {
    TRY(number_labels(&in->folds, f));
  } else {
    f->count = count ? count : min64(DEFAULT_FOLDS, rows->size);
    if (f->count > rows->size)
      return refuse("%" PRId64 " folds are more than the %" PRId64 " rows", f->count, rows->size);
    const uint64_t stream = random_stream(seed, "folds");
    for (int64_t i = 0; i < rows->count; i++)
      f->label.values[i] = (double)run_of(
          rows->size, f->count, shuffle ? shuffled(stream, rows->size, rows->first + i) : rows->first + i);
  }
  return check_split(&in->weights, &f->label);
}

void folds_destroy(folds *f)
{
  block_destroy(&f->label);
  f->count = 0;
}
