#include "routes/dense/cost.h"

#include "dense/chain.h"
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
  const double shorter = (double)min64(o->m, o->n), longer = (double)max64(o->m, o->n);
  const double bytes = 8 * shorter * longer;
  const bool wide = o->m < o->n;
  if (o->storage == TIKHO_MATRIX_FREE || longer < fmax(o->processes, 5. / 3) * shorter ||
      (wide && o->penalty))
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
  const double affordable =
      ledger_allowance(d->memory, FOR_SKETCH) * o->processes / (6 * 8 * (double)(o->m + o->n));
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
  return graded_bytes(o, kind, 6) <= fmax(small, ledger_spare(d->memory));
}

bool has_room_for_pivoting(const tikho_outline *o, const demand *d)
{
  return graded_bytes(o, UNCOMPRESSED, o->m < o->n ? 10 : 8) <= ledger_spare(d->memory);
}

/* The account of a chain, stage by stage. Memory is in doubles and work in flops, over all processes. */
typedef struct {
  double processes, peak, held, flops, serial_flops;
} tally;

/* A stage that needs `passing` doubles for a while, and leaves `kept`. */
static void spend(tally *b, double passing, double kept, double flops)
{
  b->peak = fmax(b->peak, b->held + fmax(passing, kept));
  b->held += kept;
  b->flops += flops;
}

/* The factored SVD of a p x k matrix, p >= k, which arrives as a copy. */
static void spend_svd(tally *b, double p, double k)
{
  const bool tall = 3 * p > 5 * k;
  const double band = p * k + (tall ? k * k : 0), replicated = b->processes * k * (250 + 10 * log2(k + 1));
  spend(b, p * k + band, band,
        1.3 * (tall ? 2 * p * k * k + 2 * k * k * k : 4 * p * k * k - 4 * k * k * k / 3));
  spend(b, k * k + replicated + b->processes * 160 * k, k * k + replicated, 0);
  b->serial_flops += 1000 * k * k;
}

static void spend_vectors(tally *b, double length, double k)
{
  spend(b, length * k + fmin(k, 256 * b->processes) * (2 * length + 3 * k), length * k,
        4 * length * k * k + 4 * k * k * k);
}

/* A matrix of `length` rows times a square, which every process gathers. */
static void spend_product(tally *b, double length, double k)
{
  spend(b, 1.1 * length * k + b->processes * k * k, length * k, 2 * length * k * k);
}

/* The SVD of L and its right vectors leave Z, its dual and A Z. */
static void spend_standard_form(tally *b, const tikho_outline *o, double rows)
{
  const double n = (double)o->n, held = b->held;
  spend_svd(b, o->penalty_rows ? fmax(n, (double)o->penalty_rows) : 2 * n, n);
  spend_vectors(b, n, n);
  spend(b, n * n, 0, 0);
  b->held = held + 2 * n * n;
  spend_product(b, rows, n);
}

/* The SVD stage has a matrix of that size. */
static route_cost total(const tikho_outline *o, const tally *b, double rows, double columns)
{
  const int grid_rows = grid_rows_for(o->processes, (int64_t)rows, (int64_t)columns);
  const int grid_columns = o->processes / grid_rows;
  const double tiles = ceil(rows / CYCLIC_TILE / grid_rows) * ceil(columns / CYCLIC_TILE / grid_columns);
  const bool overflows =
      rows > INT_MAX || tiles * fmin(rows, CYCLIC_TILE) * fmin(columns, CYCLIC_TILE) > INT_MAX;
  const double reading = 16 * (double)o->m * (double)o->n / machine.bandwidth,
               own = (double)(o->n + o->targets);
  return (route_cost){.bytes = overflows ? INFINITY : 8 * (b->peak / o->processes + own),
                      .kept = 8 * (b->held / o->processes + own),
                      .seconds = (b->flops / machine.flops + reading) / o->processes +
                                 b->serial_flops / machine.flops,
                      .grid_rows = grid_rows,
                      .grid_columns = grid_columns};
}

static route_cost chain_cost(const tikho_outline *o, const demand *d, compression_kind kind)
{
  const double m = (double)o->m, n = (double)o->n, k = fmin(m, n), longer = fmax(m, n), P = o->processes;
  const double targets = (double)o->targets, carried = kind == TRIANGLE && m >= n ? targets : 0;
  const double rows = kind ? k : m, columns = kind ? k : n; /* after compression */
  const bool right = d->vectors || d->uncertainty;
  tally b = {.processes = P};
  if (kind) {
    const double height = (double)slab_height((int64_t)ceil(longer / P), (int64_t)k, m < n);
    const double pieces = P * height * (k + carried + (m < n ? 64 * P : 0));
    spend(&b, P * k * (k + carried + fmin(height, PIECE_HEIGHT)) + fmax(pieces, k * k), 0,
          longer * k * (kind == GRAM_MATRIX ? 0.7 * k + 4 * targets : 1.4 * k + 3 * carried));
    if (m < n)
      b.held = fmax(0, pieces - 2 * k * k); /* freed, but a gap in the heap that no long array fits */
    b.serial_flops = kind == GRAM_MATRIX ? 0 : k * k * k * log2(P) / 2;
  }
  if (o->penalty) spend_standard_form(&b, o, rows);
  spend_svd(&b, fmax(rows, columns), k);
  spend(&b, 2 * (k + (carried ? k : m)) * targets, k * targets, 4 * (carried ? k : longer) * k * targets);
  if (wants_left(d)) spend_vectors(&b, rows, k);
  if (right && !(kind && wants_left(d))) spend_vectors(&b, columns, k);
  if (o->penalty && wants_left(d)) spend(&b, 0, rows * k, 0);
  for (int i = 0; o->penalty && right && i < 2; i++) spend_product(&b, n, k); /* Z V, and its dual */
  if (kind && (m < n ? right : wants_left(d))) spend_product(&b, longer, k);
  spend(&b, n * (kind && m < n ? (double)lift_batch(o->targets) : targets), 0,
        0); /* solutions, as they are lifted */
  return total(o, &b, fmax(rows, columns), k);
}

bool has_room_for_chain(const tikho_outline *o, const demand *d, compression_kind kind)
{
  return chain_cost(o, d, kind).bytes <= ledger_spare(d->memory);
}

/* Saved triplets are copied. Until they have been read, only the grid hints at their number. */
route_cost svd_cost(const tikho_outline *o, const demand *d)
{
  if (!o->svd) return chain_cost(o, d, orthogonal_compression(o, d));
  const double count =
      (double)min64(min64(o->m, o->n), d->saved.U ? d->saved.U->columns->size : max64(1, d->max_rank));
  const double length = (double)(o->m + o->n), targets = (double)o->targets;
  tally b = {0};
  spend(&b, 0, count * (length + targets), 4 * length * count * targets);
  return total(o, &b, o->processes, 1);
}

/* It must leave room to turn into the other. */
route_cost gram_cost(const tikho_outline *o, const demand *d)
{
  const route_cost careful = svd_cost(o, d);
  route_cost cost = gram_unsuited(o) ? careful : chain_cost(o, d, GRAM_MATRIX);
  cost.bytes = fmax(cost.bytes, careful.bytes);
  return cost;
}
