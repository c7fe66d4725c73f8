/* A finished run, as the summary, the tables and the page show it. Everything is borrowed, and is the same on
 * every process but for the arrays. */
#pragma once

#include "io/input.h"

typedef struct {
  MPI_Comm comm;
  const char *command; /* as typed, quoted for a shell */
  const char *title;   /* the input's name, or the built-in problem's */
  const char *notes;   /* lines about the input, each ending in a newline; or NULL */
  const char *missing; /* the codes of --missing, or NULL */
  const tikho_problem *problem;
  const tikho_result *result;
  tikho_solver *solver; /* that gave the result; the page asks it for the paths of named coefficients */
  int64_t batch;        /* the most solutions that there is memory to ask it for at once */

  int64_t shape[3];     /* of the unknowns, last axis fastest; unused axes are 0 */
  const dataset *table; /* feature and target names; NULL unless the input was a table or svmlight */
  tikho_array truth;    /* one column, or one for each target; no columns when unknown */

  struct { /* the solver's own phases are in the result */
    double read, write, total;
  } seconds;
  double peak_bytes; /* of the largest process */
} run;

/* NULL when the columns have no names. */
static inline const char *run_column_name(const run *r, int64_t column)
{
  return r->table && r->table->column_names ? r->table->column_names[column] : NULL;
}

static inline const char *run_target_name(const run *r, int64_t target)
{
  return r->table && r->table->target_names ? r->table->target_names[target] : NULL;
}
