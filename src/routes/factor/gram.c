/* Gustavson's product (1978), for a strip of eight neighbouring columns at a time. They tend to share their
 * rows, so that one vector operation serves them all. */
#include "routes/factor/gram.h"

enum { STRIP = 8, SAMPLES = 15 };

/* Where a row enters a strip. */
typedef struct {
  int64_t row, entry;
} crossing;

typedef struct {
  int64_t n, strips;
  int terms;
  const sparse_rows *rows;
  int64_t *offsets; /* into the crossings, for each term and strip */
  crossing *crossings;

  /* The strip at hand. */
  double *sums;      /* n x terms x STRIP */
  uint8_t *lanes;    /* for each column, a bit for each column of the strip that shares a row with it */
  PetscInt *touched; /* the columns that have any */
  PetscInt count;
} multiplier;

static void multiplier_destroy(multiplier *m)
{
  free_scratch(&m->offsets);
  free_scratch(&m->crossings);
  free_scratch(&m->sums);
  free_scratch(&m->lanes);
  free_scratch(&m->touched);
}

/* A counting sort: the first round counts, and the second stores. */
static PetscErrorCode find_crossings(multiplier *m)
{
  const int64_t lists = m->terms * m->strips;
  NEW(m->offsets, lists + 2);
  for (int round = 0; round < 2; round++) {
    for (int t = 0; t < m->terms; t++) {
      const sparse_rows *r = &m->rows[t];
      for (int64_t i = 0; i < r->count; i++)
        for (int64_t k = r->offsets[i], last = -1; k < r->offsets[i + 1]; last = r->columns[k++] / STRIP) {
          if (r->columns[k] / STRIP == last) continue;
          const int64_t list = t * m->strips + r->columns[k] / STRIP;
          if (round)
            m->crossings[m->offsets[list + 1]++] = (crossing){i, k};
          else
            m->offsets[list + 2]++;
        }
    }
    if (round) break;
    for (int64_t list = 0; list < lists; list++) m->offsets[list + 2] += m->offsets[list + 1];
    NEW(m->crossings, m->offsets[lists + 1] + 1);
  }
  return OK;
}

VECTORISED static void add_term(multiplier *m, int term, int64_t strip)
{
  const sparse_rows r = m->rows[term];
  const int64_t *list = m->offsets + term * m->strips + strip, stride = (int64_t)m->terms * STRIP;
  double *const sums = m->sums + (int64_t)term * STRIP;
  uint8_t *const lanes = m->lanes;
  for (const crossing *c = m->crossings + list[0]; c < m->crossings + list[1]; c++) {
    double factors[STRIP] = {0};
    uint8_t present = 0;
    int64_t end = c->entry;
    for (; end < r.offsets[c->row + 1] && r.columns[end] / STRIP == strip; end++) {
      factors[r.columns[end] % STRIP] = r.values[end];
      present |= 1U << r.columns[end] % STRIP;
    }
    for (int64_t k = r.offsets[c->row]; k < end; k++) {
      const int32_t column = r.columns[k];
      const double value = r.values[k];
      double *sum = sums + column * stride;
      if (!lanes[column]) m->touched[m->count++] = column;
      lanes[column] |= present;
#pragma omp simd
      for (int lane = 0; lane < STRIP; lane++) sum[lane] += value * factors[lane];
    }
  }
}

static void multiply_strip(multiplier *m, int64_t strip)
{
  const int64_t stride = (int64_t)m->terms * STRIP;
  for (; m->count; m->count--) {
    const int64_t column = m->touched[m->count - 1];
    m->lanes[column] = 0;
    memset(m->sums + column * stride, 0, (size_t)stride * sizeof *m->sums);
  }
  for (int64_t j = strip * STRIP; j < min64(m->n, (strip + 1) * STRIP); j++) {
    m->touched[m->count++] = (PetscInt)j;
    m->lanes[j] = 1U << j % STRIP;
  }
  for (int t = 0; t < m->terms; t++) add_term(m, t, strip);
}

static PetscInt strip_entries(const multiplier *m)
{
  PetscInt entries = 0;
  for (PetscInt k = 0; k < m->count; k++) entries += __builtin_popcount(m->lanes[m->touched[k]]);
  return entries;
}

/* From the medians of a few strips, which a few dense columns do not sway. */
static PetscErrorCode estimate_entries(multiplier *m, double *estimate, bool *band)
{
  PetscInt entries[SAMPLES], reaches[SAMPLES] = {0};
  for (int64_t i = 0; i < SAMPLES; i++) {
    const int64_t strip = (2 * i + 1) * m->strips / SAMPLES / 2;
    multiply_strip(m, strip);
    entries[i] = strip_entries(m);
    for (PetscInt k = 0; k < m->count; k++)
      reaches[i] = (PetscInt)max64(reaches[i], strip * STRIP - m->touched[k]);
  }
  TRY(PetscSortInt(SAMPLES, entries));
  TRY(PetscSortInt(SAMPLES, reaches));
  const int median = SAMPLES / 2;
  *estimate = (double)entries[median] * (double)m->strips;
  *band = is_band((double)entries[median], STRIP * (double)reaches[median]);
  return OK;
}

static PetscErrorCode reserve(gram *G, int64_t entries)
{
  TRY(PetscRealloc((size_t)entries * sizeof *G->pattern.columns, &G->pattern.columns));
  return PetscRealloc((size_t)(entries * G->terms) * sizeof *G->values, &G->values);
}

static PetscErrorCode append_strip(multiplier *m, int64_t strip, gram *G)
{
  TRY(PetscSortInt(m->count, m->touched));
  for (int64_t j = strip * STRIP; j < min64(m->n, (strip + 1) * STRIP); j++) {
    int64_t at = G->pattern.offsets[j];
    for (PetscInt k = 0; k < m->count && m->touched[k] <= j; k++) {
      const int64_t column = m->touched[k];
      if (!(m->lanes[column] >> j % STRIP & 1)) continue;
      for (int t = 0; t < m->terms; t++)
        G->values[at * m->terms + t] = m->sums[(column * m->terms + t) * STRIP + j % STRIP];
      G->pattern.columns[at++] = (int32_t)column;
    }
    G->pattern.offsets[j + 1] = at;
  }
  return OK;
}

PetscErrorCode gram_create(int64_t n, int terms, const sparse_rows *rows, gram_limits limits, gram *out,
                           bool *fits)
{
  SCOPED(multiplier_destroy) multiplier m = {n, (n + STRIP - 1) / STRIP, terms, .rows = rows};
  *out = (gram){{.n = n}, .terms = terms};
  *fits = false;
  TRY(find_crossings(&m));
  NEW(m.sums, n * terms * STRIP);
  NEW(m.lanes, n);
  NEW(m.touched, n);
  NEW(out->pattern.offsets, n + 1);
  double estimate;
  bool band;
  TRY(estimate_entries(&m, &estimate, &band));
  if (m.strips > SAMPLES && estimate > 1.5 * (band ? limits.most : limits.scattered)) return OK;
  for (int64_t strip = 0, room = 0; strip < m.strips; strip++) {
    multiply_strip(&m, strip);
    const int64_t held = out->pattern.offsets[strip * STRIP], needed = held + strip_entries(&m);
    if ((double)held > limits.most) return OK;
    if (needed > room) {
      room = max64(needed + needed / 4, (int64_t)estimate);
      TRY(reserve(out, room));
    }
    TRY(append_strip(&m, strip, out));
  }
  *fits = true;
  return reserve(out, out->pattern.offsets[n]);
}

void lower_pattern_destroy(lower_pattern *p)
{
  free_scratch(&p->offsets);
  free_scratch(&p->columns);
}

void gram_destroy(gram *G)
{
  lower_pattern_destroy(&G->pattern);
  free_scratch(&G->values);
}
