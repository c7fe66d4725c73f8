/* The elimination tree, and the rows of the factor as its subtrees, follow Liu (1990). Supernodes are relaxed
 * as by Ashcraft and Grimes (1989): a few stored zeros buy larger matrix products. */
#include "routes/factor/analysis.h"

enum { NONE = -1, WIDEST = 192 };

/* The entries between the first of each row and the diagonal, outside which there is no fill. */
static int64_t envelope(const lower_pattern *K)
{
  int64_t entries = 0;
  for (int64_t i = 0; i < K->n; i++) entries += i + 1 - K->columns[K->offsets[i]];
  return entries;
}

/* Approximate minimum degree (Amestoy, Davis and Duff, 1996) where PETSc has it, or else its own nested
 * dissection. Both take a lower triangle for the symmetric whole. */
static PetscErrorCode order_by_petsc(const lower_pattern *K, int32_t *position)
{
#ifdef PETSC_HAVE_SUITESPARSE
  const MatOrderingType method = MATORDERINGAMD;
#else
  const MatOrderingType method = MATORDERINGND;
#endif
  const PetscInt n = (PetscInt)K->n, *order;
  SCRATCH(PetscInt, offsets, K->n + 1);
  SCRATCH(PetscInt, columns, K->offsets[n]);
  SCRATCH(PetscScalar, zeros, K->offsets[n]);
  for (int64_t i = 0; i <= n; i++) offsets[i] = (PetscInt)K->offsets[i];
  for (int64_t k = 0; k < K->offsets[n]; k++) columns[k] = K->columns[k];
  Mat M;
  IS by_row, by_column;
  TRY(MatCreateSeqAIJWithArrays(PETSC_COMM_SELF, n, n, offsets, columns, zeros, &M));
  TRY(MatGetOrdering(M, method, &by_row, &by_column));
  TRY(ISGetIndices(by_row, &order));
  for (PetscInt i = 0; i < n; i++) position[order[i]] = (int32_t)i;
  TRY(ISRestoreIndices(by_row, &order));
  TRY(ISDestroy(&by_row));
  TRY(ISDestroy(&by_column));
  return MatDestroy(&M);
}

/* Makes the lower triangle in the new order. Its rows are not sorted. */
static PetscErrorCode permute(const lower_pattern *K, const int32_t *position, lower_pattern *out)
{
  lower_pattern_destroy(out);
  out->n = K->n;
  NEW(out->offsets, K->n + 2);
  NEW(out->columns, K->offsets[K->n]);
  for (int64_t i = 0; i < K->n; i++)
    for (int64_t k = K->offsets[i]; k < K->offsets[i + 1]; k++)
      out->offsets[max64(position[i], position[K->columns[k]]) + 2]++;
  for (int64_t i = 0; i < K->n; i++) out->offsets[i + 2] += out->offsets[i + 1];
  for (int64_t i = 0; i < K->n; i++)
    for (int64_t k = K->offsets[i]; k < K->offsets[i + 1]; k++) {
      const int32_t p = position[i], q = position[K->columns[k]];
      out->columns[out->offsets[max64(p, q) + 1]++] = (int32_t)min64(p, q);
    }
  return OK;
}

/* The parent of a column is the first row below the diagonal in which the factor has an entry. */
static PetscErrorCode find_tree(const lower_pattern *K, int32_t *parent)
{
  SCRATCH(int32_t, ancestor, K->n);
  for (int32_t i = 0; i < K->n; i++) {
    parent[i] = ancestor[i] = NONE;
    for (int64_t k = K->offsets[i]; k < K->offsets[i + 1]; k++)
      for (int32_t j = K->columns[k], next; j != NONE && j != i; j = next) {
        next = ancestor[j];
        ancestor[j] = i;
        if (next == NONE) parent[j] = i;
      }
  }
  return OK;
}

/* Renumbers the unknowns so that each subtree is consecutive. The fill stays the same. */
static PetscErrorCode postorder(int64_t n, const int32_t *parent, int32_t *position)
{
  SCRATCH(int32_t, size, n);
  SCRATCH(int32_t, renumbered, n);
  SCRATCH(int32_t, end,
          n + 1); /* of the numbers that are still free for each node's children, or for roots */
  for (int64_t j = 0; j < n; j++) {
    size[j]++;
    if (parent[j] != NONE) size[parent[j]] += size[j];
  }
  end[n] = (int32_t)n;
  for (int64_t j = n - 1; j >= 0; j--) {
    int32_t *free_end = &end[parent[j] == NONE ? n : parent[j]];
    renumbered[j] = end[j] = *free_end - 1;
    *free_end -= size[j];
  }
  for (int64_t j = 0; j < n; j++) position[j] = renumbered[position[j]];
  return OK;
}

/* The entries below the diagonal in each column of the factor. It stops once there are too many. */
static PetscErrorCode count_below(const lower_pattern *K, const int32_t *parent, double most, int32_t *below,
                                  bool *fits)
{
  SCRATCH(int32_t, seen, K->n); /* in which row last */
  int64_t entries = K->n;
  for (int32_t i = 0; i < K->n && (double)entries <= most; i++) {
    seen[i] = i;
    for (int64_t k = K->offsets[i]; k < K->offsets[i + 1]; k++)
      for (int32_t j = K->columns[k]; seen[j] != i; j = parent[j]) {
        seen[j] = i;
        below[j]++;
        entries++;
      }
  }
  *fits = (double)entries <= most;
  return OK;
}

static bool is_dense_enough(int64_t width, int64_t height, int64_t nonzeros)
{
  const int64_t stored = width * (width - 1) / 2 + width * height;
  return width <= 8 || (width <= WIDEST && (double)nonzeros >= (width <= 32 ? 0.7 : 0.92) * (double)stored);
}

/* A run of columns, each the parent of the one before, has no rows below it but those of its last. */
static PetscErrorCode find_supernodes(const int32_t *parent, const int32_t *below, analysis *a)
{
  NEW(a->owner, a->n);
  for (int64_t j = 1, width = 1, nonzeros = below[0]; j < a->n; j++) {
    const bool joins = parent[j - 1] == j && is_dense_enough(width + 1, below[j], nonzeros + below[j]);
    a->owner[j] = a->owner[j - 1] + !joins;
    width = joins ? width + 1 : 1;
    nonzeros = (joins ? nonzeros : 0) + below[j];
  }
  a->count = a->owner[a->n - 1] + 1;
  NEW(a->supernodes, a->count);
  for (int32_t j = 0; j < a->n; j++) {
    supernode *s = &a->supernodes[a->owner[j]];
    if (!s->width++) s->first = j;
    s->height = below[j];
  }
  for (supernode *s = a->supernodes; s < a->supernodes + a->count; s++) {
    const double w = s->width, h = s->height;
    s->at = a->entries;
    a->entries += ((int64_t)s->width + s->height) * s->width;
    a->row_count += s->height;
    a->tallest = max64(a->tallest, s->height);
    a->widest = max64(a->widest, s->width);
    a->flops += w * (w * w / 3 + w * h + h * h);
  }
  return OK;
}

static PetscErrorCode list_rows(const lower_pattern *K, const int32_t *parent, analysis *a)
{
  NEW(a->rows, a->row_count + 1);
  int32_t *next = a->rows;
  for (supernode *s = a->supernodes; s < a->supernodes + a->count; s++) {
    s->rows = next;
    next += s->height;
    s->height = 0;
  }
  for (int32_t i = 0; i < K->n; i++)
    for (int64_t k = K->offsets[i]; k < K->offsets[i + 1]; k++)
      for (int32_t node = a->owner[K->columns[k]]; node != a->owner[i];) {
        supernode *s = &a->supernodes[node];
        if (s->height && s->rows[s->height - 1] == i) break;
        s->rows[s->height++] = i;
        node = a->owner[parent[s->first + s->width - 1]];
      }
  return OK;
}

PetscErrorCode analysis_create(const lower_pattern *K, double most, analysis *out, bool *fits)
{
  const int64_t n = K->n;
  SCOPED(lower_pattern_destroy) lower_pattern permuted = {0};
  SCRATCH(int32_t, parent, n);
  SCRATCH(int32_t, below, n);
  *out = (analysis){.n = n};
  NEW(out->position, n);
  for (int32_t j = 0; j < n; j++) out->position[j] = j;
  if (!is_band((double)K->offsets[n], (double)envelope(K))) {
    TRY(order_by_petsc(K, out->position));
    TRY(permute(K, out->position, &permuted));
    TRY(find_tree(&permuted, parent));
    TRY(postorder(n, parent, out->position));
    TRY(permute(K, out->position, &permuted));
    K = &permuted;
  }
  TRY(find_tree(K, parent));
  TRY(count_below(K, parent, most, below, fits));
  if (!*fits) return OK;
  TRY(find_supernodes(parent, below, out));
  return list_rows(K, parent, out);
}

void analysis_destroy(analysis *a)
{
  free_scratch(&a->position);
  free_scratch(&a->owner);
  free_scratch(&a->supernodes);
  free_scratch(&a->rows);
}

/* A row that is known to be there. The bisection ends at once where the rows are consecutive. */
static int64_t index_of_row(const supernode *s, int64_t row)
{
  int64_t low = max64(0, s->height - 1 - (s->rows[s->height - 1] - row));
  int64_t high = min64(s->height - 1, row - s->rows[0]);
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (s->rows[middle] < row)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

int64_t analysis_place(const analysis *a, int64_t i, int64_t j)
{
  const int64_t row = max64(a->position[i], a->position[j]), column = min64(a->position[i], a->position[j]);
  const supernode *s = &a->supernodes[a->owner[column]];
  const int64_t index = row < s->first + s->width ? row - s->first : s->width + index_of_row(s, row);
  return s->at + index * s->width + column - s->first;
}
