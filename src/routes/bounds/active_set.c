/* The active-set method of Lawson and Hanson (1974), for two-sided bounds as by Stark and Parker (1995).
 *
 * Each round frees the held unknowns that gain most, and minimises over the free ones. Those that would cross
 * a bound are held on it, and the rest are minimised again.
 *
 * The first rounds hold all that would cross at once, as block pivoting does (Portugal, Judice and Vicente,
 * 1994). That takes few rounds, but need not lower the objective. When it stops making progress, x moves only
 * as far as the first bound, so that every round lowers the objective. */
#include "linalg/lapack.h"
#include "parallel/random.h"
#include "routes/bounds/face.h"

enum {
  PATIENCE = 2,     /* rounds of block pivoting without progress */
  REMEMBERED = 512, /* faces; only the limit on the rounds ends a longer cycle */
  REFRESHES = 3,    /* that may find more to do, before every round gets its own */
};

/* A guess whose terms are this many times the data comes from ill conditioning, and says nothing. */
#define LARGEST_GUESS 1e4

typedef struct {
  face *f;
  const bounded_pair *pair;
  int64_t n;
  double *trial, *gains;
  int *candidates, *order;
  bool *tried;                  /* freed alone from the present vertex, to no effect */
  uint64_t visited[REMEMBERED]; /* hashes of the latest faces */
  int64_t visits;

  active_set_strategy *strategy;
  int refreshes;
  bool fresh; /* nothing has changed since the face was factorised */
} active_set;

/* Takes the free unknowns into an empty basis. One that depends on the others goes to the point nearest 0. */
static PetscErrorCode factorise(active_set *s)
{
  int64_t count = 0;
  for (int j = 0; j < s->n; j++)
    if (s->f->free[j]) s->order[count++] = j;
  TRY(face_release(s->f, count, s->order, ADMIT_INDEPENDENT));
  for (int64_t i = 0; i < count; i++)
    if (!s->f->free[s->order[i]]) s->pair->x[s->order[i]] = pair_clamp(s->pair, s->order[i], 0);
  s->fresh = true;
  return OK;
}

/* With fewer rows than unknowns, a guess would free more of them than the basis can hold. */
static bool is_usable(const active_set *s, const double *guess)
{
  const tableau *t = &s->f->t;
  double size = 0, least = t->data_level;
  for (int64_t j = 0; j < s->n; j++) {
    size += fabs(t->norms[j] * pair_clamp(s->pair, j, guess[j]));
    least += fabs(t->norms[j] * pair_clamp(s->pair, j, 0));
  }
  return s->pair->resumed || (size <= LARGEST_GUESS * least && (t->rows >= s->n || s->f->form == DUAL_FORM));
}

/* Starts on the face of the first usable guess, or else at the point nearest 0. */
static PetscErrorCode start(active_set *s)
{
  const bounded_pair *pair = s->pair;
  const double *guess = NULL;
  face_load(s->f);
  for (int g = 0; !guess && g < LENGTH(pair->guesses); g++)
    if (pair->guesses[g] && is_usable(s, pair->guesses[g])) guess = pair->guesses[g];
  for (int j = 0; j < s->n; j++) {
    pair->x[j] = pair_clamp(pair, j, guess ? guess[j] : 0);
    s->f->free[j] = guess && pair_is_inside(pair, j, pair->x[j]);
  }
  return factorise(s);
}

/* Moves x towards the trial point, and holds the unknowns that stop on a bound. Tells whether any did. */
static bool advance(active_set *s)
{
  const bounded_pair *pair = s->pair;
  double *x = pair->x, *fractions = s->gains, step = 1;
  for (int64_t j = 0; j < s->n; j++) {
    const double stop = pair_clamp(pair, j, s->trial[j]);
    fractions[j] = stop == s->trial[j] ? INFINITY : fmin(1, fmax(0, (stop - x[j]) / (s->trial[j] - x[j])));
    if (s->strategy->mode == MONOTONE) step = fmin(step, fractions[j]);
  }
  bool stopped = false;
  for (int64_t j = 0; j < s->n; j++) {
    if (!s->f->free[j]) continue;
    const bool stops = fractions[j] <= step;
    x[j] = pair_clamp(pair, j, stops || step == 1 ? s->trial[j] : x[j] + step * (s->trial[j] - x[j]));
    s->f->free[j] = !stops;
    stopped |= stops;
  }
  return stopped;
}

/* Ends at the minimum of a face, within the bounds. To refresh is to factorise the face again from the
 * equations. */
static PetscErrorCode descend(active_set *s, bool refresh)
{
  for (;; refresh = false) {
    TRY(pair_poll(s->pair, NAN));
    if (refresh || (s->f->pivoted && !s->fresh && s->refreshes > REFRESHES)) {
      face_load(s->f);
      TRY(factorise(s));
    }
    memcpy(s->trial, s->pair->x, (size_t)s->n * sizeof *s->trial);
    TRY(face_minimise(s->f, s->trial));
    if (!advance(s)) return OK;
    s->fresh = false;
    TRY(face_hold(s->f));
  }
}

/* Records the face, and tells whether it came before. Only rounding can lead back to one. */
static bool is_revisited(active_set *s)
{
  uint64_t hash = 0;
  for (int64_t j = 0; j < s->n; j++) {
    const double x = s->pair->x[j];
    hash = random_bits(hash, s->f->free[j] ? 0 : x == s->pair->lower[j] ? 1 : x == s->pair->upper[j] ? 2 : 3);
  }
  for (int64_t i = 0; i < min64(s->visits, REMEMBERED); i++)
    if (s->visited[i] == hash) return true;
  s->visited[s->visits++ % REMEMBERED] = hash;
  return false;
}

/* Puts in order the held unknowns that have room to move as their gain says, best first, and counts them. */
static int64_t find_candidates(active_set *s)
{
  const bounded_pair *pair = s->pair;
  int count = 0;
  face_gains(s->f, pair->x, s->gains);
  for (int j = 0; j < s->n; j++) {
    const double gain = s->gains[j];
    const bool rises = !(gain <= 0) && pair->x[j] < pair->upper[j];
    const bool falls = !(gain >= 0) && pair->x[j] > pair->lower[j];
    if (s->f->free[j] || s->tried[j] || !(rises || falls)) continue;
    s->gains[count] = isnan(gain) ? 0 : fabs(gain);
    s->candidates[count++] = j;
  }
  order_descending(count, s->gains, s->order);
  for (int i = 0; i < count; i++) s->order[i] = s->candidates[s->order[i]];
  return count;
}

static int64_t count_free(const active_set *s)
{
  int64_t count = 0;
  for (int64_t j = 0; j < s->n; j++) count += s->f->free[j];
  return count;
}

static void turn_monotone(active_set *s)
{
  s->strategy->mode = MONOTONE;
  s->visits = 0;
}

/* Frees the best candidates, and descends. The block grows while most of them stay free. */
static PetscErrorCode take_round(active_set *s, int64_t candidates)
{
  active_set_strategy *how = s->strategy;
  if (how->mode == BLOCK_PIVOTING && candidates >= how->fewest && ++how->setbacks == PATIENCE)
    turn_monotone(s);
  how->fewest = min64(how->fewest, candidates);
  const int64_t offered = min64(how->block, candidates), before = count_free(s);
  const int best = s->order[0];
  TRY(face_release(s->f, offered, s->order, ADMIT_DISTINCT));
  const int64_t freed = count_free(s) - before;
  s->fresh = false;
  TRY(descend(s, false));
  const int64_t held = before + freed - count_free(s);
  if (!is_revisited(s)) {
    memset(s->tried, 0, (size_t)s->n * sizeof *s->tried);
    how->block =
        how->mode == BLOCK_PIVOTING || 2 * held <= freed + 1 ? max64(1, 2 * freed) : max64(1, freed / 2);
  } else if (how->mode == BLOCK_PIVOTING)
    turn_monotone(s);
  else if (offered > 1)
    how->block = 1;
  else
    s->tried[best] = true;
  return OK;
}

/* Updates of a pivoted face can lose light rows, so x counts as optimal only after a new factorisation. */
static PetscErrorCode iterate(active_set *s, bool *optimal)
{
  TRY(start(s));
  TRY(descend(s, false));
  for (int64_t round = 0; round < 200 + 20 * s->n; round++) {
    const int64_t candidates = find_candidates(s);
    *optimal = !candidates && (s->fresh || !s->f->pivoted);
    if (*optimal) break;
    s->pair->outcome->iterations++;
    if (candidates) {
      TRY(take_round(s, candidates));
      continue;
    }
    s->refreshes++;
    turn_monotone(s);
    memset(s->tried, 0, (size_t)s->n * sizeof *s->tried);
    TRY(descend(s, true));
  }
  return OK;
}

PetscErrorCode active_set_solve(void *context, const bounded_pair *pair)
{
  face *f = context;
  const int64_t n = f->A.columns;
  SCRATCH(double, vectors, 2 * n);
  SCRATCH(int, indices, 2 * n);
  SCRATCH(bool, tried, n);
  active_set s = {f, pair, n, vectors, vectors + n, indices, indices + n, .tried = tried};
  s.strategy = &pair->outcome->strategy;
  if (!s.strategy->block) *s.strategy = (active_set_strategy){BLOCK_PIVOTING, .block = n, .fewest = n + 1};
  bool optimal = false;
  f->pair = pair;
  TRY(iterate(&s, &optimal));
  for (int64_t j = 0; j < n; j++) {
    f->free[j] &= pair_is_inside(pair, j, pair->x[j]);
    optimal &= isfinite(pair->x[j]);
  }
  TRY(face_hold(f));
  TRY(face_traces(f, &pair->outcome->dof, pair->wants_variance ? &pair->outcome->variance : NULL));
  pair->outcome->converged = optimal;
  return OK;
}
