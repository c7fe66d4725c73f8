/* Tells whether an attempt at a job has got anywhere. One that has not must not ask to be queued again. */
#pragma once

#include "report/folder.h"

/* What a folder's checkpoint stands for. */
typedef struct {
  bool found;
  bool swept;      /* the sweep was over, and only its path was being formed */
  uint64_t digest; /* of all its state */
} checkpoint_mark;

/* A checkpoint that is missing or damaged is not found. Collective. */
PetscErrorCode mark_checkpoint(const folder *f, checkpoint_mark *out);

/* Whether a stopped solve has left the next attempt no better placed than it was itself. Only the first batch
 * of a path is worth anything to that attempt, since the file begins again. Collective. */
PetscErrorCode has_stalled(const folder *f, checkpoint_mark before, bool past_first_batch, bool *stalled);
