/* The memory that loading may take. Buffers of a fixed size, a few MiB in all, are not counted. Nothing here
 * is collective. */
#pragma once

#include "parallel/status.h"

#define MEBIBYTE 0x1p20

/* Bytes that the processes split evenly, and bytes that a process needs however many there are. */
typedef struct {
  double split, each;
} footprint;

/* Bytes on each process. A limit of 0 is none. */
typedef struct {
  double limit, used;
} load_budget;

static inline double footprint_on(footprint f, int processes)
{
  return f.split / processes + f.each;
}

static inline footprint footprint_sum(footprint a, footprint b)
{
  return (footprint){a.split + b.split, a.each + b.each};
}

static inline double budget_room(load_budget b)
{
  return b.limit > 0 ? b.limit - b.used : INFINITY;
}

/* Refuses the named input if it needs more than is left. */
PetscErrorCode budget_check(load_budget b, const char *name, footprint needed, int processes);
