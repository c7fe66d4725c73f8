/* The posterior mean of a line that is constant between a few jumps, whose number and places are unknown. */
#pragma once

#include "routes/nonsmooth/normal_form.h"

/* Whether the penalty is tv alone on a line, whose level the data see, with a solution of few pieces. Not
 * collective. */
bool jumps_suit(const equations *e, const normal_form *form, double pieces);

/* Replaces x, a solution for the target. */
PetscErrorCode jumps_posterior_mean(const equations *e, const normal_form *form, int64_t target,
                                    uint64_t seed, monitor *m, block *x);
