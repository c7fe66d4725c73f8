#include "cli/stall.h"

#include "store/store.h"

static PetscErrorCode read_mark(store *file, checkpoint_mark *out)
{
  bool recorded;
  TRY(store_seek(file, "swept", &recorded));
  if (recorded) TRY(store_shared(file, "swept", &out->swept, sizeof out->swept));
  TRY(store_read_digest(file, &out->digest));
  out->found = true;
  return OK;
}

PetscErrorCode mark_checkpoint(const folder *f, checkpoint_mark *out)
{
  store *file;
  *out = (checkpoint_mark){0};
  PetscErrorCode outcome = store_open(f->comm, f->checkpoint, &file);
  if (!outcome && file) outcome = read_mark(file, out);
  return is_fault(outcome) ? outcome : store_destroy(&file);
}

PetscErrorCode has_stalled(const folder *f, checkpoint_mark before, bool past_first_batch, bool *stalled)
{
  checkpoint_mark after = {0};
  if (before.found) TRY(mark_checkpoint(f, &after));
  *stalled = after.found && (after.digest == before.digest || (before.swept && past_first_batch));
  return OK;
}
