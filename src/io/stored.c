#include "io/binary.h"

#include "io/text.h"

enum { PIECE = 4096 };

void stored_close(stored *s)
{
  array_close(&s->values);
  array_close(&s->major);
  array_close(&s->minor);
  free_scratch(&s->sources);
  if (s->release) s->release(s->owner);
  *s = (stored){0};
}

static bool is_by_rows(const stored *s)
{
  return s->arrangement == STORED_ROWS || s->arrangement == STORED_ROW_LENGTHS;
}

static bool arrays_fit(const stored *s)
{
  const raw_array *v = &s->values;
  if (s->arrangement == STORED_DIAGONALS) return v->axes == 2 && s->major.m == v->m;
  if (s->minor.m != v->m) return false;
  if (s->arrangement == STORED_BLOCK_ROWS)
    return v->axes == 3 && v->n && s->m % v->shape[1] == 0 && s->n % v->shape[2] == 0 &&
           s->major.m == s->m / v->shape[1] + 1;
  if (v->n != 1) return false;
  if (s->arrangement == STORED_COORDINATES) return s->major.m == v->m;
  return s->major.m == (is_by_rows(s) ? s->m : s->n) + (s->arrangement != STORED_ROW_LENGTHS);
}

PetscErrorCode stored_outline(const stored *s, input_outline *out)
{
  const raw_array *v = &s->values;
  const bool dense = s->arrangement == STORED_DENSE;
  *out = dense ? outline_of_matrix(v->m, v->n, TIKHO_DENSE, v->m * v->n)
               : outline_of_matrix(s->m, s->n, TIKHO_SPARSE, v->m * v->n);
  out->peak.each = v->buffer_bytes + s->major.buffer_bytes + s->minor.buffer_bytes;
  if (dense) {
    out->streamable = !v->compressed;
    if (v->fortran) out->peak.split += out->kept.split / 8; /* a panel of columns */
    for (int k = 1; k < v->axes && (v->axes == 3 || v->axes == 4); k++) out->shape[k - 1] = v->shape[k];
    return OK;
  }
  TRY(entries_check_size(v->place, is_by_rows(s) && s->n <= SPARSE_MAX_COLUMNS ? 0 : s->m, s->n));
  if (!arrays_fit(s))
    return refuse("%s: its arrays do not make a sparse matrix of %" PRId64 " x %" PRId64, v->place, s->m,
                  s->n);
  if (s->arrangement != STORED_COORDINATES) out->peak.split += sizeof(int64_t) * (double)s->major.m;
  if (!is_by_rows(s)) out->peak.split += sizeof(entry) * (double)out->nonzeros;
  return OK;
}

/* One process's part of the major array, and of the values. */
typedef struct {
  stored *s;
  bool allow_infinite;
  int64_t first, count; /* rows, columns, rows of blocks, entries or diagonals */
  int64_t *starts;      /* count + 1 positions in the values, where the arrangement has them */
  entry *entries;
  int64_t entry_count;
} part;

static void part_destroy(part *p)
{
  free_scratch(&p->starts);
  free_scratch(&p->entries);
}

static PetscErrorCode read_offsets(part *p)
{
  raw_array *major = &p->s->major;
  TRY(array_read_integers(major, p->first, p->count + 1, 0, p->s->values.m, p->starts));
  if (!p->first && p->starts[0]) return refuse("%s: the offsets do not start at 0", major->place);
  for (int64_t i = 0; i < p->count; i++)
    if (p->starts[i + 1] < p->starts[i])
      return refuse("%s: the offsets fall at element %" PRId64, major->place, p->first + i + 2);
  return OK;
}

static PetscErrorCode read_starts(MPI_Comm comm, part *p)
{
  stored *s = p->s;
  NEW(p->starts, p->count + 1);
  if (s->arrangement != STORED_ROW_LENGTHS) return agree(comm, read_offsets(p));
  TRY(agree(comm, array_read_integers(&s->major, p->first, p->count, 0, s->n, p->starts + 1)));
  int64_t own = 0, total;
  for (int64_t i = 1; i <= p->count; i++) own += p->starts[i];
  TRY(sum_counts(comm, own, &p->starts[0], &total));
  if (total != s->values.m)
    return refuse("%s: the rows hold %" PRId64 " entries, not the %" PRId64 " of the header", s->values.place,
                  total, s->values.m);
  for (int64_t i = 0; i < p->count; i++) p->starts[i + 1] += p->starts[i];
  return OK;
}

static PetscErrorCode read_rows(part *p, local_rows *out)
{
  stored *s = p->s;
  const int64_t begin = p->starts[0], count = p->starts[p->count] - begin;
  sparse_rows *rows = &out->sparse;
  TRY(sparse_rows_create(p->count, count, rows));
  for (int64_t i = 0; i <= p->count; i++) rows->offsets[i] = p->starts[i] - begin;
  for (int64_t done = 0; done < count; done += PIECE) {
    int64_t columns[PIECE];
    const int64_t piece = min64(PIECE, count - done);
    TRY(array_read_integers(&s->minor, begin + done, piece, 0, s->n - 1, columns));
    for (int64_t k = 0; k < piece; k++) rows->columns[done + k] = (int32_t)columns[k];
  }
  if (count) TRY(array_read(&s->values, begin, count, rows->values));
  for (int64_t i = 0; i < p->count; i++)
    for (int64_t k = rows->offsets[i]; k < rows->offsets[i + 1]; k++)
      if (!is_allowed(rows->values[k], p->allow_infinite))
        return refuse_not_finite(&p->s->values, p->first + i, rows->columns[k], rows->values[k]);
  return OK;
}

static PetscErrorCode add_entry(part *p, int64_t row, int64_t column, double value)
{
  if (!is_allowed(value, p->allow_infinite)) return refuse_not_finite(&p->s->values, row, column, value);
  p->entries[p->entry_count++] = (entry){(int32_t)row, (int32_t)column, value};
  return OK;
}

/* Compressed columns, and coordinates. */
static PetscErrorCode read_entries(part *p)
{
  stored *s = p->s;
  const int64_t begin = p->starts ? p->starts[0] : p->first,
                end = p->starts ? p->starts[p->count] : begin + p->count;
  RESIZE(p->entries, end - begin);
  for (int64_t at = begin, j = 0; at < end; at += PIECE) {
    int64_t rows[PIECE], columns[PIECE];
    double values[PIECE];
    const int64_t piece = min64(PIECE, end - at);
    TRY(array_read_integers(p->starts ? &s->minor : &s->major, at, piece, 0, s->m - 1, rows));
    if (!p->starts) TRY(array_read_integers(&s->minor, at, piece, 0, s->n - 1, columns));
    TRY(array_read(&s->values, at, piece, values));
    for (int64_t k = 0; k < piece; k++) {
      while (p->starts && p->starts[j + 1] <= at + k) j++;
      TRY(add_entry(p, rows[k], p->starts ? p->first + j : columns[k], values[k]));
    }
  }
  return OK;
}

static PetscErrorCode read_blocks(part *p)
{
  stored *s = p->s;
  const int64_t height = s->values.shape[1], width = s->values.shape[2], size = height * width;
  const int64_t begin = p->starts[0], count = p->starts[p->count] - begin,
                batch = min64(count, 1 + PIECE / size);
  RESIZE(p->entries, count * size);
  SCRATCH(int64_t, columns, batch);
  SCRATCH(double, values, batch *size);
  for (int64_t done = 0, i = 0; done < count; done += batch) {
    const int64_t piece = min64(batch, count - done);
    TRY(array_read_integers(&s->minor, begin + done, piece, 0, s->n / width - 1, columns));
    TRY(array_read_rows(&s->values, begin + done, piece, p->allow_infinite, values));
    for (int64_t k = 0; k < piece * size; k++) {
      while (p->starts[i + 1] <= begin + done + k / size) i++;
      TRY(add_entry(p, (p->first + i) * height + k % size / width, columns[k / size] * width + k % width,
                    values[k]));
    }
  }
  return OK;
}

static PetscErrorCode read_diagonals(part *p)
{
  stored *s = p->s;
  RESIZE(p->entries, p->count * s->values.n);
  SCRATCH(double, values, p->count ? s->values.n : 0);
  for (int64_t d = p->first; d < p->first + p->count; d++) {
    int64_t offset;
    TRY(array_read_integers(&s->major, d, 1, INT32_MIN, INT32_MAX, &offset));
    TRY(array_read(&s->values, d, 1, values));
    for (int64_t j = max64(0, offset); j < min64(min64(s->n, s->values.n), s->m + offset); j++)
      if (values[j] != 0) TRY(add_entry(p, j - offset, j, values[j]));
  }
  return OK;
}

PetscErrorCode stored_read(MPI_Comm comm, stored *s, bool allow_infinite, local_rows *out)
{
  const arrangement kind = s->arrangement;
  const bool offsets = kind == STORED_ROWS || kind == STORED_COLUMNS || kind == STORED_BLOCK_ROWS;
  EVEN_LAYOUT(l, comm, kind == STORED_DENSE ? s->values.m : s->major.m - offsets);
  if (kind == STORED_DENSE) {
    TRY(local_rows_create_dense(l->count, s->values.n, out));
    return agree(comm, array_read_rows(&s->values, l->first, l->count, allow_infinite, out->dense));
  }
  SCOPED(part_destroy)
  part p = {.s = s, .allow_infinite = allow_infinite, .first = l->first, .count = l->count};
  if (offsets || kind == STORED_ROW_LENGTHS) TRY(read_starts(comm, &p));
  if (is_by_rows(s)) return agree(comm, read_rows(&p, out));
  TRY(agree(comm, kind == STORED_BLOCK_ROWS  ? read_blocks(&p)
                  : kind == STORED_DIAGONALS ? read_diagonals(&p)
                                             : read_entries(&p)));
  return entries_to_sparse(comm, s->m, p.entries, p.entry_count, out);
}
