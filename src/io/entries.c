/* Sends entries to the owners of their rows. */
#include "io/format.h"

/* Rows are dealt out in bins of 2^shift, so that finding an owner is one look into a small table. */
typedef struct {
  MPI_Comm comm;
  int process, processes, shift;
  int64_t bins, first, count; /* our rows */
  int *owners;
  int *counts; /* the four arrays of MPI_Alltoallv */
  entry *batch, *outgoing /* the batch by owner */, *incoming;
  int64_t capacity;
  int64_t run_begin, run_end; /* a run of entries that are all ours */
} router;

PetscErrorCode entries_check_size(const char *place, int64_t m, int64_t n)
{
  if (m <= SPARSE_MAX_COLUMNS && n <= SPARSE_MAX_COLUMNS) return OK;
  return refuse("%s: %" PRId64 " x %" PRId64 " is past the limit of %d rows and columns for such a file",
                place, m, n, SPARSE_MAX_COLUMNS);
}

static void router_destroy(router *r)
{
  free_scratch(&r->owners);
  free_scratch(&r->counts);
  free_scratch(&r->batch);
  free_scratch(&r->outgoing);
  free_scratch(&r->incoming);
}

static int owner_of(const router *r, const entry *e)
{
  return r->owners[e->row >> r->shift];
}

/* Gives each process an equal weight of bins. Every row weighs one, and so does each of the entries. */
static PetscErrorCode deal_bins(router *r, int64_t m, const entry *entries, int64_t count)
{
  SCRATCH(double, weights, r->bins);
  const int64_t stride = count > 1 << 20 ? 17 : 1; /* a sample will do */
  for (int64_t k = 0; k < count; k += stride) weights[entries[k].row >> r->shift] += (double)stride;
  TRY(sum_all(r->comm, r->bins, weights));
  const int64_t height = INT64_C(1) << r->shift;
  double total = (double)m, before = 0;
  for (int64_t bin = 0; bin < r->bins; bin++) total += weights[bin];
  for (int64_t bin = 0; bin < r->bins; bin++) {
    const int64_t rows = min64(height, m - bin * height);
    r->owners[bin] = (int)(before / total * r->processes);
    before += weights[bin] + (double)rows;
    if (r->owners[bin] < r->process) r->first += rows;
    if (r->owners[bin] == r->process) r->count += rows;
  }
  return OK;
}

static PetscErrorCode router_create(MPI_Comm comm, int64_t m, const entry *entries, int64_t count, router *r)
{
  *r = (router){.comm = comm};
  TRY_MPI(MPI_Comm_rank(comm, &r->process));
  TRY_MPI(MPI_Comm_size(comm, &r->processes));
  while (m >> r->shift > 4096 + 64 * (int64_t)r->processes) r->shift++;
  r->bins = m ? ((m - 1) >> r->shift) + 1 : 0;
  NEW(r->owners, r->bins);
  NEW(r->counts, 4 * r->processes);
  RESIZE(r->batch, ENTRY_BATCH);
  RESIZE(r->outgoing, ENTRY_BATCH);
  return deal_bins(r, m, entries, count);
}

/* Trades r->batch for the entries that others hold of our rows, which arrive in r->incoming. Their number
 * is -1 when no process had any to send. */
static PetscErrorCode exchange(router *r, int count, int *arrivals)
{
  int most;
  TRY_MPI(MPI_Allreduce(&count, &most, 1, MPI_INT, MPI_MAX, r->comm));
  *arrivals = -1;
  if (!most) return OK;
  const int processes = r->processes, words = sizeof(entry) / sizeof(int64_t);
  int *sent = r->counts, *sent_at = sent + processes, *got = sent_at + processes, *got_at = got + processes;
  memset(sent, 0, (size_t)processes * sizeof *sent);
  for (int k = 0; k < count; k++) sent[owner_of(r, &r->batch[k])]++;
  for (int p = 0, end = 0; p < processes; p++) sent_at[p] = end += sent[p];
  for (int k = count - 1; k >= 0; k--) r->outgoing[--sent_at[owner_of(r, &r->batch[k])]] = r->batch[k];
  for (int p = 0; p < processes; p++) sent[p] *= words, sent_at[p] *= words;

  TRY_MPI(MPI_Alltoall(sent, 1, MPI_INT, got, 1, MPI_INT, r->comm));
  int64_t total = 0;
  for (int p = 0; p < processes; total += got[p++]) got_at[p] = (int)total;
  ENSURE(total <= INT_MAX, "too many entries arrive at once");
  *arrivals = (int)(total / words);
  if (*arrivals >= r->capacity) {
    r->capacity = *arrivals + ENTRY_BATCH;
    RESIZE(r->incoming, r->capacity);
  }
  TRY_MPI(
      MPI_Alltoallv(r->outgoing, sent, sent_at, MPI_INT64_T, r->incoming, got, got_at, MPI_INT64_T, r->comm));
  return OK;
}

/* Advances next[i] for each entry of our row i; and first puts the entry there, if `rows` is given. */
static void place(const router *r, const entry *entries, int64_t count, int64_t *next, sparse_rows *rows)
{
  enum { AHEAD = 24 }; /* rows may come in any order, so each store would wait for memory */
  const int64_t first = r->first;
  for (int64_t k = 0; k < count; k++) {
    const int64_t at = next[entries[k].row - first]++;
    if (!rows) continue;
    rows->columns[at] = entries[k].column, rows->values[at] = entries[k].value;
    if (k + 2 * AHEAD >= count) continue;
    __builtin_prefetch(&next[entries[k + 2 * AHEAD].row - first], 1);
    const int64_t later = next[entries[k + AHEAD].row - first];
    __builtin_prefetch(&rows->columns[later], 1);
    __builtin_prefetch(&rows->values[later], 1);
  }
}

static inline bool is_ours(const router *r, entry e)
{
  return (uint64_t)(e.row - r->first) < (uint64_t)r->count;
}

/* Grows the run outwards from the middle, which finds nearly all of a file that is sorted by rows. */
static void find_run(router *r, const entry *entries, int64_t count)
{
  int64_t begin = count / 2, end = begin;
  while (begin > 0 && is_ours(r, entries[begin - 1])) begin--;
  while (end < count && is_ours(r, entries[end])) end++;
  r->run_begin = begin, r->run_end = end;
}

/* Copies to r->batch as many as fit of the entries in [*done, count) that are ours, or that are not. */
static int gather(const router *r, const entry *entries, int64_t count, bool ours, int64_t *done)
{
  const router fixed = *r;
  int64_t k = *done;
  int size = 0;
  for (; k < count && size < ENTRY_BATCH; k++) {
    fixed.batch[size] = entries[k];
    size += is_ours(&fixed, entries[k]) == ours;
  }
  *done = k;
  return size;
}

static PetscErrorCode deliver_mixed(router *r, const entry *entries, int64_t count, int64_t *next,
                                    sparse_rows *rows)
{
  for (int64_t done = 0; done < count;)
    place(r, r->batch, gather(r, entries, count, true, &done), next, rows);
  int arrivals = 0;
  for (int64_t done = 0; arrivals >= 0;) {
    TRY(exchange(r, gather(r, entries, count, false, &done), &arrivals));
    place(r, r->incoming, arrivals, next, rows);
  }
  return OK;
}

static PetscErrorCode deliver(router *r, const entry *entries, int64_t count, int64_t *next,
                              sparse_rows *rows)
{
  static const entry none; /* C allows no offset from NULL, not even 0 */
  if (!entries) entries = &none;
  TRY(deliver_mixed(r, entries, r->run_begin, next, rows));
  place(r, entries + r->run_begin, r->run_end - r->run_begin, next, rows);
  return deliver_mixed(r, entries + r->run_end, count - r->run_end, next, rows);
}

PetscErrorCode entries_to_sparse(MPI_Comm comm, int64_t m, const entry *entries, int64_t count,
                                 local_rows *out)
{
  SCOPED(router_destroy) router r = {0};
  TRY(router_create(comm, m, entries, count, &r));
  find_run(&r, entries, count);
  TRY(sparse_rows_create(r.count, 0, &out->sparse));
  /* offsets[i + 1] is first the length of row i, then its start, and once the row is filled, its end. */
  int64_t *next = out->sparse.offsets + 1, total = 0;
  TRY(deliver(&r, entries, count, next, NULL));
  for (int64_t i = 0; i < r.count; i++) {
    const int64_t length = next[i];
    next[i] = total;
    total += length;
  }
  RESIZE(out->sparse.columns, total);
  RESIZE(out->sparse.values, total);
  return deliver(&r, entries, count, next, &out->sparse);
}

PetscErrorCode entries_to_dense(MPI_Comm comm, int64_t m, int64_t n, entry_source next, void *context,
                                local_rows *out)
{
  SCOPED(router_destroy) router r = {0};
  TRY(router_create(comm, m, NULL, 0, &r));
  TRY(local_rows_create_dense(r.count, n, out));
  memset(out->dense, 0, (size_t)(r.count * n) * sizeof *out->dense);
  for (int arrivals = 0; arrivals >= 0;) {
    TRY(exchange(&r, next(context, r.batch), &arrivals));
    for (int k = 0; k < arrivals; k++) {
      const entry *e = &r.incoming[k];
      out->dense[(e->row - r.first) * n + e->column] = e->value;
    }
  }
  return OK;
}
