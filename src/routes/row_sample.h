/* The user's rows on which an iteration estimates leave-one-out. They depend on no process count. */
#pragma once

#include "fit/fit.h"
#include "problem/equations.h"

enum { MOST_SAMPLED_ROWS = 4096 };

/* A zeroed struct may be destroyed. */
typedef struct {
  layout *layout, *nothing; /* of the sample, and of no rows at all */
  int64_t *rows;            /* the local indices */
} row_sample;

PetscErrorCode row_sample_create(const equations *e, row_sample *out);
void row_sample_destroy(row_sample *s);
/* Makes the sample of vectors Y that live in the space of B. */
PetscErrorCode row_sample_take(const row_sample *s, const equations *e, const block *Y, block *out);

/* The bytes on each process of one sampled vector. Not collective. */
static inline double row_sample_bytes(const tikho_outline *o)
{
  return 8 * (double)min64(o->m, MOST_SAMPLED_ROWS) / o->processes;
}

/* Tells the user that the sample did not fit. Not collective. */
static inline void remark_on_lost_sample(fit *f)
{
  (void)snprintf(f->remark, sizeof f->remark,
                 "no leverages were kept, so loo gave each row the mean, as gcv does");
}
