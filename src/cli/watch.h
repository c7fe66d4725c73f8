/* Watching over a long job: progress for the user, and checkpoints on a timer or on a signal. */
#pragma once

#include "cli/options.h"

typedef struct {
  bool show, terminal, drawn, saving;
  const host *host; /* or NULL */
  double period;    /* between checkpoints */
  double start, saved, next_show;
  double done, share; /* the part of the path that the library is forming; no share outside the path */
  const char *phase;
  double phase_start, phase_fraction; /* where the estimate of the time left starts from */
} watch;

/* From here on, SIGUSR1 and SIGTERM ask for a stop instead of ending the process. Needs no MPI. */
void watch_signals(void);
/* Whether this process has been asked to stop. Others may not have been yet. */
bool watch_signalled(void);

void watch_start(MPI_Comm comm, const request *r, watch *w);
/* Shows progress through a phase, at a bounded rate. The fraction may be NaN. Not collective. */
void watch_show(watch *w, const char *phase, int64_t iterations, double fraction);
/* A tikho_monitor whose context is a watch. */
tikho_action watch_monitor(const tikho_progress *progress, void *context);
/* Takes the bar off the terminal. */
void watch_clear(watch *w);
