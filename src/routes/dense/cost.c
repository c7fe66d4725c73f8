#include "routes/dense/cost.h"

#include "linalg/scalapack.h"
#include "routes/machine.h"

#include <limits.h>

static const double small = 0x1p25; /* bytes of a matrix whose copies nobody will mind */

static bool wants_left(const demand *d)
{
  return d->vectors || d->quantities & SET(LOO);
}

/* A triangle needs room beside each process's rows. It forgets the reflectors, and makes up for that with
 * passes over A, which only a large matrix is worth. */
compression_kind orthogonal_compression(const tikho_outline *o, const demand *d)
{
  const double shorter = (double)min64(o->m, o->n), longer = (double)max64(o->m, o->n), bytes = 8 * shorter * longer;
  const bool wide = o->m < o->n;
  if (o->storage == TIKHO_MATRIX_FREE || longer < fmax(o->processes, 5. / 3) * shorter || (wide && o->penalty))
    return UNCOMPRESSED;
  const bool roomy = bytes <= small && 6 * bytes <= o->processes * d->memory.budget &&
                     16 * (double)(o->m * o->targets) <= o->processes * ledger_spare(d->memory);
  return roomy && (wide || wants_left(d)) ? UNCOMPRESSED : TRIANGLE;
}

const char *gram_unsuited(const tikho_outline *o)
{
  const double shorter = (double)min64(o->m, o->n), longer = (double)max64(o->m, o->n);
  if (o->penalty) return "the penalty is not the identity";
  if (o->storage == TIKHO_MATRIX_FREE) return "A is known only by its products";
  const bool oversized = longer < o->processes * shorter && 8 * shorter * shorter > small;
  return oversized ? "it is larger than a process's share of A" : NULL;
}

/* A sketch pays while it has far fewer vectors than A has columns. It holds about six copies of them. */
int64_t sketch_limit(const tikho_outline *o, const demand *d)
{
  const double affordable = ledger_allowance(d->memory, FOR_SKETCH) * o->processes / (6 * 8 * (double)(o->m + o->n));
  const int64_t most = (int64_t)fmin((double)min64(o->m, o->n) / 8, affordable);
  return d->automatic && !o->penalty && o->storage != TIKHO_MATRIX_FREE && most >= 48 ? most : 0;
}

/* The bytes at the peak of an SVD in levels, which holds some copies of its matrix and about ten squares. */
static double graded_bytes(const tikho_outline *o, compression_kind kind, double copies)
{
  const double m = (double)(kind ? o->n : o->m), n = (double)o->n, order = o->penalty ? n : fmin(m, n);
  return 8 * (copies * m * n + 10 * order * order) / o->processes;
}

bool has_room_for_levels(const tikho_outline *o, const demand *d, compression_kind kind)
{
  return graded_bytes(o, kind, 4) <= fmax(small, ledger_spare(d->memory));
}

bool has_room_for_pivoting(const tikho_outline *o, const demand *d)
{
  return graded_bytes(o, UNCOMPRESSED, 7) <= ledger_spare(d->memory);
}

/* Sizes for the estimates. Memory is in doubles and work in flops, over all processes. */
typedef struct {
  const tikho_outline *o;
  const demand *d;
  double m, n, shorter, longer, targets, processes;
} sizes;

typedef struct {
  double peak, held, flops, serial_flops;
} tally;

static sizes sizes_of(const tikho_outline *o, const demand *d)
{
  const double m = (double)o->m, n = (double)o->n;
  return (sizes){o, d, m, n, fmin(m, n), fmax(m, n), (double)o->targets, o->processes};
}

/* A stage that needs `passing` doubles for a while, and leaves `kept`. */
static void spend(tally *b, double passing, double kept, double flops)
{
  b->peak = fmax(b->peak, b->held + fmax(passing, kept));
  b->held += kept;
  b->flops += flops;
}

/* The factored SVD of a p x k matrix, p >= k, which arrives as a copy. */
static void spend_svd(tally *b, const sizes *s, double p, double k)
{
  const bool tall = 3 * p > 5 * k;
  const double band = p * k + (tall ? k * k : 0), replicated = s->processes * k * (250 + 10 * log2(k + 1));
  spend(b, p * k + band, band,
        1.3 * (tall ? 2 * p * k * k + 2 * k * k * k : 4 * p * k * k - 4 * k * k * k / 3));
  spend(b, k * k + replicated + s->processes * 160 * k, k * k + replicated, 0);
  b->serial_flops += 1000 * k * k;
}

static void spend_vectors(tally *b, const sizes *s, double length, double k)
{
  spend(b, length * k + fmin(k, 256 * s->processes) * (2 * length + 3 * k), length * k,
        4 * length * k * k + 4 * k * k * k);
}

static void spend_compression(tally *b, const sizes *s, compression_kind kind)
{
  const bool wide = s->m < s->n;
  const double k = s->shorter, carried = kind == TRIANGLE && !wide ? s->targets : 0;
  const double height = (double)slab_height((int64_t)ceil(s->longer / s->processes), (int64_t)k, wide);
  const double pieces = s->processes * height * (k + carried + (wide ? 64 * s->processes : 0));
  spend(b, s->processes * k * (k + carried + fmin(height, PIECE_HEIGHT)) + fmax(pieces, k * k), 0,
        s->longer * k * (kind == GRAM_MATRIX ? 0.7 * k + 4 * s->targets : 1.4 * k + 3 * carried));
  b->serial_flops += kind == GRAM_MATRIX ? 0 : k * k * k * log2(s->processes) / 2;
}

/* The SVD of L, its right vectors, and the four matrices of the standard form. */
static void spend_standard_form(tally *b, const sizes *s, double rows)
{
  tally penalty = {.held = b->held};
  spend_svd(&penalty, s, 2 * s->n, s->n);
  spend_vectors(&penalty, s, s->n, s->n);
  spend(b, penalty.peak - b->held + 2 * s->n * s->n, s->n * (2 * s->n + rows),
        penalty.flops + rows * s->n * s->n);
  b->serial_flops += penalty.serial_flops;
}

static route_cost total(const sizes *s, const tally *b, double rows, double columns)
{
  const int grid_rows = grid_rows_for(s->o->processes, (int64_t)rows, (int64_t)columns);
  const int grid_columns = s->o->processes / grid_rows;
  const double tiles = ceil(rows / CYCLIC_TILE / grid_rows) * ceil(columns / CYCLIC_TILE / grid_columns);
  const bool overflows =
      rows > INT_MAX || tiles * fmin(rows, CYCLIC_TILE) * fmin(columns, CYCLIC_TILE) > INT_MAX;
  return (route_cost){.bytes = overflows ? INFINITY : 8 * (b->peak / s->processes + s->n + s->targets),
                      .kept = 8 * (b->held / s->processes + s->n + s->targets),
                      .seconds =
                          (b->flops / machine.flops + 16 * s->m * s->n / machine.bandwidth) / s->processes +
                          b->serial_flops / machine.flops,
                      .grid_rows = grid_rows,
                      .grid_columns = grid_columns};
}

static route_cost chain_cost(const sizes *s, compression_kind kind)
{
  const double k = s->shorter, rows = kind == UNCOMPRESSED ? s->longer : k;
  const bool refined = kind == GRAM_MATRIX || (kind == TRIANGLE && s->m < s->n);
  tally b = {0};
  if (kind != UNCOMPRESSED) spend_compression(&b, s, kind);
  if (s->o->penalty) spend_standard_form(&b, s, kind == UNCOMPRESSED ? s->m : k);
  spend_svd(&b, s, rows, k);
  spend(&b, (k + rows) * s->targets, k * s->targets, (refined ? 4 * s->longer : 4 * rows) * k * s->targets);
  if (wants_left(s->d)) spend_vectors(&b, s, kind == UNCOMPRESSED ? s->m : k, k);
  if (s->d->vectors || s->d->uncertainty) spend_vectors(&b, s, kind == UNCOMPRESSED ? s->n : k, k);
  if (kind != UNCOMPRESSED && (s->m < s->n ? s->d->vectors || s->d->uncertainty : wants_left(s->d)))
    spend(&b, s->longer * k + s->processes * k * k, s->longer * k, 2 * s->longer * k * k);
  return total(s, &b, rows, k);
}

/* The caller's triplets, and our copy of them. */
static route_cost saved_cost(const tikho_outline *o, const demand *d)
{
  const sizes s = sizes_of(o, d);
  const double count = d->max_rank ? fmin((double)d->max_rank, s.shorter) : 1;
  tally b = {0};
  spend(&b, 0, count * (2 * (s.m + s.n) + s.targets), 4 * (s.m + s.n) * count * s.targets);
  return total(&s, &b, s.processes, 1);
}

route_cost svd_cost(const tikho_outline *o, const demand *d)
{
  if (o->svd) return saved_cost(o, d);
  const sizes s = sizes_of(o, d);
  return chain_cost(&s, orthogonal_compression(o, d));
}

/* It must leave room to turn into the other. */
route_cost gram_cost(const tikho_outline *o, const demand *d)
{
  const route_cost careful = svd_cost(o, d);
  if (gram_unsuited(o)) return careful;
  const sizes s = sizes_of(o, d);
  route_cost cost = chain_cost(&s, GRAM_MATRIX);
  cost.bytes = fmax(cost.bytes, careful.bytes);
  return cost;
}
