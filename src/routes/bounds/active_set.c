/* Each round frees the held unknowns that gain most, and minimises over the free ones. Those that would cross
 * a bound are held on it, and the rest are minimised again.
 *
 * The first rounds hold all that would cross at once, as block pivoting does (Portugal, Judice and Vicente).
 * That takes few rounds, but need not lower the objective. When it stops making progress, x moves only as far
 * as the first bound, so that every round lowers the objective. */
#include "routes/bounds/active_set.h"

#include "linalg/lapack.h"
#include "parallel/random.h"

enum {
  PATIENCE = 2,  /* rounds of block pivoting without progress */
  REFRESHES = 3, /* that may overturn a verdict before every round gets its own */
};

/* A guess whose terms are this many times the data comes from ill conditioning, and says nothing. */
#define WILD 1e4

typedef struct {
  face *f;
  bounded_task *task;
  int64_t n;
  double *trial, *gains;
  int *order;
  bool *tried; /* freed alone from the present vertex, to no effect */
  uint64_t *visited;
  int64_t visits;

  int64_t block;  /* how many unknowns to free */
  int64_t fewest; /* candidates in any round of block pivoting */
  int patience;   /* block pivoting goes on while there is some */
  int refreshes;
  bool fresh; /* nothing has changed since the face was factorised */
} active_set;

static PetscErrorCode start(active_set *s)
{
  const bounded_task *task = s->task;
  const double *guess = task->neighbour ? task->neighbour : task->x, *norms = s->f->t.norms;
  double *x = task->x, size = 0, least = s->f->t.data_level;
  for (int64_t j = 0; j < s->n; j++) {
    size += fabs(norms[j] * task_clamp(task, j, guess[j]));
    least += fabs(norms[j] * task_clamp(task, j, 0));
  }
  const bool usable = size <= WILD * least && (s->f->t.rows >= s->n || s->f->methods == &ridge_face);
  int64_t count = 0;
  for (int j = 0; j < s->n; j++) {
    const double value = task_clamp(task, j, usable ? guess[j] : 0);
    const bool inside = task->lower[j] < value && value < task->upper[j];
    if (inside && usable) s->order[count++] = j;
    x[j] = inside ? task_clamp(task, j, 0) : value;
  }
  return s->f->methods->release(s->f, count, s->order, ADMIT_INDEPENDENT);
}

/* Moves x towards the trial point, and holds the unknowns that stop on a bound. Gives how many those are. */
static int64_t advance(active_set *s)
{
  const bounded_task *task = s->task;
  double *x = task->x, *fractions = s->gains, step = 1;
  for (int64_t j = 0; j < s->n; j++) {
    const double stop = task_clamp(task, j, s->trial[j]);
    fractions[j] = stop == s->trial[j] ? INFINITY : fmin(1, fmax(0, (stop - x[j]) / (s->trial[j] - x[j])));
    if (!s->patience) step = fmin(step, fractions[j]);
  }
  int64_t stopped = 0;
  for (int64_t j = 0; j < s->n; j++) {
    if (!s->f->free[j]) continue;
    const bool stops = fractions[j] <= step;
    x[j] = task_clamp(task, j, stops || step == 1 ? s->trial[j] : x[j] + step * (s->trial[j] - x[j]));
    s->f->free[j] = !stops;
    stopped += stops;
  }
  return stopped;
}

/* An unknown that the free ones prove to account for goes back to where it started. */
static PetscErrorCode refresh(active_set *s)
{
  for (int64_t j = 0; j < s->n; j++) s->order[j] = s->f->free[j];
  TRY(face_refresh(s->f));
  for (int64_t j = 0; j < s->n; j++)
    if (s->order[j] && !s->f->free[j]) s->task->x[j] = task_clamp(s->task, j, 0);
  s->fresh = true;
  return OK;
}

/* Ends at the minimum of a face, within the bounds. Adds the unknowns that it held to *held. */
static PetscErrorCode descend(active_set *s, int64_t *held)
{
  for (;;) {
    if (s->f->pivoted && !s->fresh && s->refreshes > REFRESHES) TRY(refresh(s));
    memcpy(s->trial, s->task->x, (size_t)s->n * sizeof *s->trial);
    TRY(s->f->methods->minimise(s->f, s->trial));
    const int64_t stopped = advance(s);
    if (!stopped) return OK;
    *held += stopped;
    s->fresh = false;
    TRY(s->f->methods->hold(s->f));
  }
}

/* Records the face, and tells whether it came before. Only rounding can lead back to one. */
static bool is_revisited(active_set *s)
{
  uint64_t hash = 0;
  for (int64_t j = 0; j < s->n; j++) {
    const double x = s->task->x[j];
    hash = random_bits(hash, s->f->free[j] ? 0 : x == s->task->lower[j] ? 1 : x == s->task->upper[j] ? 2 : 3);
  }
  for (int64_t i = s->visits - 1; i >= 0; i--)
    if (s->visited[i] == hash) return true;
  s->visited[s->visits++] = hash;
  return false;
}

/* Lists the held unknowns that have room to move as their gain says, best first. */
static PetscErrorCode find_candidates(active_set *s, int64_t *count)
{
  const bounded_task *task = s->task;
  SCRATCH(int, candidates, s->n);
  TRY(s->f->methods->gains(s->f, task->x, s->gains));
  *count = 0;
  for (int j = 0; j < s->n; j++) {
    const double gain = s->gains[j];
    const bool rises = !(gain <= 0) && task->x[j] < task->upper[j];
    const bool falls = !(gain >= 0) && task->x[j] > task->lower[j];
    if (s->f->free[j] || s->tried[j] || !(rises || falls)) continue;
    s->gains[*count] = isnan(gain) ? 0 : fabs(gain);
    candidates[(*count)++] = j;
  }
  order_descending((int)*count, s->gains, s->order);
  for (int64_t i = 0; i < *count; i++) s->order[i] = candidates[s->order[i]];
  return OK;
}

static int64_t count_free(const active_set *s)
{
  int64_t count = 0;
  for (int64_t j = 0; j < s->n; j++) count += s->f->free[j];
  return count;
}

/* Frees the best candidates, and descends. The block grows while most of them stay free. */
static PetscErrorCode take_round(active_set *s, int64_t candidates)
{
  if (s->patience && candidates >= s->fewest && !--s->patience) s->visits = 0;
  s->fewest = min64(s->fewest, candidates);
  const int64_t offered = min64(s->block, candidates), before = count_free(s);
  const int best = s->order[0];
  TRY(s->f->methods->release(s->f, offered, s->order, ADMIT_DISTINCT));
  const int64_t freed = count_free(s) - before;
  int64_t held = 0;
  s->fresh = false;
  TRY(descend(s, &held));
  if (!is_revisited(s)) {
    memset(s->tried, 0, (size_t)s->n * sizeof *s->tried);
    s->block = s->patience || 2 * held <= freed + 1 ? max64(1, 2 * freed) : max64(1, freed / 2);
  } else if (s->patience)
    s->patience = 0, s->visits = 0;
  else if (offered > 1)
    s->block = 1;
  else
    s->tried[best] = true;
  return OK;
}

/* Updates of a pivoted face can lose light rows, so its verdict counts only after a new factorisation. */
static PetscErrorCode iterate(active_set *s, int64_t rounds)
{
  int64_t candidates, held = 0;
  TRY(start(s));
  TRY(descend(s, &held));
  for (int64_t round = 0; round < rounds; round++) {
    TRY(find_candidates(s, &candidates));
    if (candidates) {
      TRY(take_round(s, candidates));
    } else if (s->f->pivoted && !s->fresh) {
      s->refreshes++;
      s->patience = 0, s->visits = 0;
      memset(s->tried, 0, (size_t)s->n * sizeof *s->tried);
      TRY(refresh(s));
      TRY(descend(s, &held));
    } else {
      s->task->converged = true;
      break;
    }
  }
  return OK;
}

PetscErrorCode active_set_solve(face *f, bounded_task *task)
{
  const int64_t n = f->A.columns, rounds = 200 + 20 * n;
  SCRATCH(double, vectors, 2 * n);
  SCRATCH(int, order, n);
  SCRATCH(bool, tried, n);
  SCRATCH(uint64_t, visited, rounds);
  active_set s = {f,     task,    n,          vectors,         vectors + n,          order,
                  tried, visited, .block = n, .fewest = n + 1, .patience = PATIENCE, .fresh = true};
  task->converged = false;
  TRY(face_start(f, task));
  TRY(iterate(&s, rounds));
  for (int64_t j = 0; j < n; j++) {
    f->free[j] &= task->lower[j] < task->x[j] && task->x[j] < task->upper[j];
    task->converged &= isfinite(task->x[j]);
  }
  TRY(f->methods->hold(f));
  return f->methods->dof(f, &task->dof);
}
