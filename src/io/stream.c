/* A dense matrix that stays on disk. */
#include "io/binary.h"

/* Only one shard is open at a time. */
typedef struct {
  input_set set;
  shard_record *shards;
  int64_t n, end;             /* the columns, and the end of this process's rows */
  int64_t shard, shard_first; /* the current shard, and its first row */
  stored open;
} stream;

static int64_t height(const stream *s)
{
  return (int64_t)s->shards[s->shard].rows;
}

static PetscErrorCode refuse_change(const stream *s)
{
  return refuse("%s: changed while it was being read; run again when nothing writes to it",
                s->set.paths[s->shard]);
}

static bool has_changed(const stream *s)
{
  return files_stamp(s->set.paths[s->shard], s->open.sources) != s->shards[s->shard].stamp;
}

static PetscErrorCode stream_seek(stream *s, int64_t row)
{
  const int64_t before = s->shard;
  while (row < s->shard_first) s->shard--, s->shard_first -= height(s);
  while (row >= s->shard_first + height(s)) s->shard_first += height(s), s->shard++;
  if (s->shard == before && s->open.values.read) return OK;
  stored_close(&s->open);
  input_outline o;
  PetscErrorCode outcome = binary_open(&s->set, s->set.paths[s->shard], &s->open, &o);
  if (!is_fault(outcome) && (has_changed(s) || (!outcome && (o.m != height(s) || o.n != s->n))))
    outcome = refuse_change(s);
  if (outcome) stored_close(&s->open);
  return outcome;
}

/* The file is looked at after a pass has had its last rows from it, so no result can rest on a later
 * version. That costs a parallel file system one query a pass, and not one a panel. */
static PetscErrorCode stream_rows(void *context, int64_t first, int64_t count, double *rows)
{
  stream *s = context;
  for (int64_t done = 0, piece; done < count; done += piece) {
    TRY(stream_seek(s, first + done));
    const int64_t row = first + done - s->shard_first;
    piece = min64(count - done, height(s) - row);
    const PetscErrorCode outcome =
        array_read_rows(&s->open.values, row, piece, s->set.options.allow_infinite, rows + done * s->n);
    const bool last = row + piece == height(s) || first + done + piece == s->end;
    if (!is_fault(outcome) && (outcome || last) && has_changed(s)) return refuse_change(s);
    TRY(outcome);
  }
  return OK;
}

static PetscErrorCode stream_destroy(void *context)
{
  stream *s = context;
  stored_close(&s->open);
  input_set_destroy(&s->set);
  FREE(s->shards);
  FREE(s);
  return OK;
}

PetscErrorCode stream_create(input_set *set, matrix **out)
{
  input_outline outline = {0};
  SCRATCH(shard_record, shards, set->count);
  TRY(shards_concatenate(set, binary_read_shard, &outline, NULL, shards));
  EVEN_LAYOUT(rows, set->comm, outline.m);
  stream *s;
  NEW(s, 1);
  *s = (stream){.set = *set, .shards = shards, .n = outline.n, .end = rows->first + rows->count};
  shards = NULL;
  *set = (input_set){0};
  return matrix_from_source(rows, outline.n, (row_source){stream_rows, stream_destroy, s}, out);
}
