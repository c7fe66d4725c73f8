#include "monitor/monitor.h"

#include "parallel/random.h"

/* Seconds between two polls that reach the callback. The period grows with the length of the phase. */
static const double shortest_period = 1e-3, longest_period = 0.5;

void monitor_phase(monitor *m, const char *name)
{
  if (!m) return;
  m->progress.phase = name;
  m->phase_start = m->due = MPI_Wtime();
}

/* All processes meet here. *busy says whether this one still has work, and then whether any has. */
static PetscErrorCode consult(monitor *m, bool *busy)
{
  int answers[] = {m->callback ? (int)m->callback(&m->progress, m->callback_context) : TIKHO_CONTINUE, *busy};
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, answers, LENGTH(answers), MPI_INT, MPI_MAX, m->comm));
  *busy = answers[1];
  m->stopped = answers[0] == TIKHO_STOP;
  if (answers[0] != TIKHO_CONTINUE && m->save && !m->unread) TRY(m->save(m->save_context, m->stopped));

  const double now = MPI_Wtime();
  m->due = now + fmin(longest_period, fmax(shortest_period, (now - m->phase_start) / 2));
  return m->stopped ? TIKHO_STOPPED : OK;
}

/* From a fraction of the innermost section's present share to one of the phase. */
static double of_phase(const monitor *m, double fraction)
{
  for (const section *s = m->innermost; s; s = s->outer)
    fraction = isnan(fraction) && s->share < 1 ? s->done : s->done + s->share * fraction;
  return fraction;
}

static PetscErrorCode report(monitor *m, int64_t iterations, double fraction)
{
  m->progress.iterations = iterations;
  m->progress.fraction = of_phase(m, fraction);
  return consult(m, &(bool){true});
}

PetscErrorCode monitor_poll(monitor *m, int64_t iterations, double fraction)
{
  if (!m) return OK;
  bool due = MPI_Wtime() >= m->due;
  TRY(broadcast_bytes(m->split ? m->group : m->comm, &due, sizeof due));
  return due ? report(m, iterations, fraction) : OK;
}

/* Groups that met at every pause would keep waiting for each other. */
PetscErrorCode monitor_pause(monitor *m, int64_t iterations, double fraction)
{
  return m && !m->split ? report(m, iterations, fraction) : monitor_poll(m, iterations, fraction);
}

PetscErrorCode monitor_step(monitor *m, int64_t step, double fraction)
{
  if (step % POLL_STEPS) return OK;
  return (step >= 16 && !(step & (step - 1)) ? monitor_pause : monitor_poll)(m, step, fraction);
}

void monitor_split(monitor *m, MPI_Comm group)
{
  if (!m) return;
  m->split = true;
  m->group = group;
  m->stopped = false;
  m->progress.fraction = of_phase(m, 0); /* for a group that has nothing to do */
}

PetscErrorCode monitor_join(monitor *m, PetscErrorCode outcome)
{
  if (!m) return outcome;
  m->split = false;
  for (bool busy = !is_fault(outcome) && !m->stopped; busy;) {
    busy = false;
    TRY(consult(m, &busy));
  }
  return outcome;
}

/* ---- Sections ---- */

static section_label label_of(const section *s)
{
  return (section_label){random_stream(0, s->name), s->key};
}

void monitor_discard_sections(monitor *m)
{
  if (m) (void)store_destroy(&m->unread);
}

PetscErrorCode monitor_read_sections(monitor *m, store *file)
{
  bool found;
  m->unread = file;
  TRY(store_seek(file, "section", &found));
  return found ? store_shared(file, "section", &m->next, sizeof m->next) : store_destroy(&m->unread);
}

/* A section of another name may be earlier work that is being done again. One of the same name and another
 * key shows that this run has taken another course. */
PetscErrorCode section_open(monitor *m, section *s)
{
  s->share = 1;
  if (!m || m->split) return OK;
  s->owner = m;
  s->outer = m->innermost;
  m->innermost = s;
  if (!m->unread || !s->checkpoint || label_of(s).name != m->next.name) return OK;
  if (s->key != m->next.key) return store_destroy(&m->unread);
  s->restored = true;
  TRY(s->checkpoint(s->state, m->unread));
  return monitor_read_sections(m, m->unread);
}

void section_close(section *s)
{
  if (s->restored) monitor_discard_sections(s->owner);
  if (s->owner) s->owner->innermost = s->outer;
}

static PetscErrorCode write_from_outermost(const section *s, store *file)
{
  if (!s) return OK;
  TRY(write_from_outermost(s->outer, file));
  if (!s->checkpoint) return OK;
  section_label label = label_of(s);
  TRY(store_shared(file, "section", &label, sizeof label));
  return s->checkpoint(s->state, file);
}

PetscErrorCode monitor_write_sections(monitor *m, store *file)
{
  return write_from_outermost(m->innermost, file);
}
