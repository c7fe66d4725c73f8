/* The account of memory that the plan keeps, in bytes for each process. Nothing here is collective. */
#pragma once

#include <math.h>

typedef struct {
  double budget; /* above the idle program */
  double held;   /* by all that lives beside the work at hand */
} ledger;

/* Memory that makes work faster, but that the work can do without. */
typedef enum {
  FOR_BASIS,          /* Krylov vectors or earlier solutions, kept to save products */
  FOR_LEVERAGES,      /* rows of the left Krylov vectors */
  FOR_WIDE_BLOCKS,    /* vectors that share a pass over A */
  FOR_PRECONDITIONER, /* a fast transform */
  FOR_SKETCH,         /* an attempt to end a dense reduction early */
  FOR_COPIES,         /* of A, so that groups of processes can work apart */
  FOR_CHECK,          /* the factorisation of heavy rows */
  FOR_FACTOR,         /* a sparse Cholesky factor, and its selected inverse */
} optional_use;

static inline double ledger_spare(ledger l)
{
  return fmax(0, l.budget - l.held);
}

static inline ledger ledger_holding(ledger l, double bytes)
{
  return (ledger){l.budget, l.held + bytes};
}

/* The shares of any uses that occur together add up to less than 1. */
static inline double ledger_allowance(ledger l, optional_use use)
{
  static const double shares[] = {
      [FOR_BASIS] = 0.25,  [FOR_WIDE_BLOCKS] = 0.25, [FOR_PRECONDITIONER] = 0.125, [FOR_SKETCH] = 0.25,
      [FOR_COPIES] = 0.25, [FOR_CHECK] = 0.5,        [FOR_FACTOR] = 0.6,           [FOR_LEVERAGES] = 0.125};
  return shares[use] * ledger_spare(l);
}
