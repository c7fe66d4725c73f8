#include "cli/watch.h"

#include "cli/launch.h"

#include <signal.h>

static const double BAR_PERIOD = 0.1, LOG_PERIOD = 30, FIRST_LOG = 5; /* seconds */

/* Open MPI 5 forwards whole lines only, so a bar cannot end in a carriage return: it goes up a line, and then
 * ends that one. A launcher may deliver it after later output, which this never erases. */
static const char BAR_START[] = "\033[2K", BAR_END[] = "\033[A\n";

static volatile sig_atomic_t signalled;

static void on_signal(int number)
{
  (void)number;
  signalled = 1;
}

void watch_signals(void)
{
  const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  sigaction(SIGUSR1, &action, NULL);
  sigaction(SIGTERM, &action, NULL);
}

bool watch_signalled(void)
{
  return signalled;
}

void watch_start(MPI_Comm comm, const request *r, watch *w)
{
  int process;
  MPI_Comm_rank(comm, &process);
  const double now = MPI_Wtime();
  const bool terminal = launch_has_terminal();
  *w = (watch){.show = process == 0 && !r->quiet,
               .terminal = terminal,
               .host = r->host,
               .period = process == 0 ? r->checkpoint_period : INFINITY, /* one clock decides */
               .start = now,
               .saved = now,
               .next_show = terminal ? now : now + FIRST_LOG};
}

static void print_duration(double seconds)
{
  const long whole = lround(fmin(seconds, 1e9));
  if (whole >= 3600) fprintf(stderr, "%ld:", whole / 3600);
  fprintf(stderr, whole >= 3600 ? "%02ld:%02ld" : "%ld:%02ld", whole / 60 % 60, whole % 60);
}

static void print_progress(const watch *w, int64_t iterations, double fraction, double now)
{
  static const char full[] = "####################";
  const int width = (int)strlen(full);
  fraction = fraction > 1 ? 1 : fraction;
  print_duration(now - w->start);
  fprintf(stderr, " %s", w->phase);
  if (fraction >= 0 && w->terminal) fprintf(stderr, " [%-*.*s]", width, (int)(fraction * width), full);
  if (fraction >= 0) fprintf(stderr, " %.0f%%", floor(100 * fraction));
  if (iterations > 0) fprintf(stderr, ", iteration %" PRId64, iterations);
  if (fraction > w->phase_fraction) {
    fputs(", about ", stderr);
    print_duration((now - w->phase_start) * (1 - fraction) / (fraction - w->phase_fraction));
    fputs(" left", stderr);
  }
}

void watch_show(watch *w, const char *phase, int64_t iterations, double fraction)
{
  if (!w->show) return;
  const double now = MPI_Wtime();
  const bool new_phase = !w->phase || strcmp(phase, w->phase) != 0;
  if (new_phase || fraction < w->phase_fraction) {
    w->phase = phase;
    w->phase_start = now;
    w->phase_fraction = isnan(fraction) ? 0 : fraction;
  }
  if (now < w->next_show && !(new_phase && w->terminal)) return;
  w->next_show = now + (w->terminal ? BAR_PERIOD : LOG_PERIOD);
  fputs(w->terminal ? BAR_START : "", stderr);
  print_progress(w, iterations, fraction, now);
  fputs(w->terminal ? BAR_END : "\n", stderr);
  w->drawn = w->terminal;
}

tikho_action watch_monitor(const tikho_progress *progress, void *context)
{
  watch *w = context;
  if (w->share > 0)
    watch_show(w, "path", progress->iterations, w->done + w->share * fmax(0, progress->fraction));
  else
    watch_show(w, progress->phase, progress->iterations, progress->fraction);
  if (signalled || (w->host && w->host->monitor(progress, NULL) == TIKHO_STOP)) return TIKHO_STOP;
  const double now = MPI_Wtime();
  if (w->saving) w->saved = now; /* the time spent saving does not count towards the next checkpoint */
  w->saving = now - w->saved >= w->period;
  return w->saving ? TIKHO_SAVE : TIKHO_CONTINUE;
}

void watch_clear(watch *w)
{
  if (w->drawn) fprintf(stderr, "%s%s", BAR_START, BAR_END);
  w->drawn = false;
}
