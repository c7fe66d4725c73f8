/* Progress, stops and checkpoints, for work at any depth of a sweep.
 *
 * Long work calls monitor_poll between its steps, and passes TIKHO_STOPPED on as it would a refusal. Work
 * that is worth resuming also opens a section. A checkpoint holds the state of every open section, outermost
 * first. A resumed run opens the same sections again, and each reads its state back as it opens.
 *
 * Every function accepts a NULL monitor, and then does nothing. */
#pragma once

#include "store/store.h"

typedef struct monitor monitor;

/* What tells one section of a checkpoint from another. */
typedef struct {
  uint64_t name, key;
} section_label;

typedef struct section {
  const char *name;
  uint64_t key; /* a hash of what is being solved, the same on every process */
  /* Writes or reads the state, which must be valid at every poll inside the section. May be NULL. */
  PetscErrorCode (*checkpoint)(void *state, store *file);
  void *state;

  bool restored;
  double done, share; /* the work inside covers the fractions from `done` to `done + share` of this section */
  monitor *owner;
  struct section *outer;
} section;

struct monitor {
  MPI_Comm comm;
  tikho_monitor callback; /* may be NULL */
  void *callback_context;
  /* Writes a checkpoint, which ends with monitor_write_sections. May be NULL. */
  PetscErrorCode (*save)(void *context, bool stopping);
  void *save_context;

  tikho_progress progress;
  double phase_start, due; /* times */
  bool stopped;
  bool split;
  MPI_Comm group;
  section *innermost;
  store *unread; /* a checkpoint with sections that have yet to be opened; or NULL */
  section_label next;
};

/* Not collective. The name is borrowed. */
void monitor_phase(monitor *m, const char *name);

/* Calls the callback, and saves or stops if any process says so. The fraction is of the innermost section's
 * present share, and may be NaN. */
PetscErrorCode monitor_pause(monitor *m, int64_t iterations, double fraction);
/* The same at most twice a second. Otherwise it costs one short broadcast. */
PetscErrorCode monitor_poll(monitor *m, int64_t iterations, double fraction);
/* For each step of an iteration: polls every few, and pauses at 16, 32, 64, ... however quick they are. */
enum { POLL_STEPS = 4 };
PetscErrorCode monitor_step(monitor *m, int64_t step, double fraction);

/* Between these two, groups of processes work apart. Each polls at its own pace, collectively over the group
 * alone, and sections that it opens are not saved. The join waits for the others, and gives the outcome. */
void monitor_split(monitor *m, MPI_Comm group);
PetscErrorCode monitor_join(monitor *m, PetscErrorCode outcome);

/* Declares a section that lasts to the end of its scope, from its name, key, checkpoint and state. */
#define OPEN_SECTION(variable, m, ...)                    \
  SCOPED(section_close) section variable = {__VA_ARGS__}; \
  TRY(section_open(m, &variable))

PetscErrorCode section_open(monitor *m, section *s);
void section_close(section *s);

/* The work inside is now `count` of `total` equal parts, from part `first`. Not collective. */
static inline void section_parts(section *s, int64_t first, int64_t count, int64_t total)
{
  s->done = (double)first / (double)total;
  s->share = (double)count / (double)total;
}

PetscErrorCode monitor_write_sections(monitor *m, store *file);
/* Takes over a checkpoint. Until its sections have been read or discarded, no new one replaces it. */
PetscErrorCode monitor_read_sections(monitor *m, store *file);
/* Not collective. */
void monitor_discard_sections(monitor *m);
