#include "io/doubt.h"

#include <inttypes.h>

static const char *const causes[] = {[CAUSE_NONE] = "a header or a count",
                                     [CAUSE_NUMBERING] = "pandas' header 0, 1, 2, ...",
                                     [CAUSE_NAMES] = "a header of numbers",
                                     [CAUSE_COUNT] = "a count of the rows below it"};

PetscErrorCode doubt_check(const char *name, const input_outline *o)
{
  if (o->doubt.level < DOUBT_STRONG) return OK;
  record_refusal("%s: line %" PRId64 " may be %s, or data; say which with --header %s or --no-header %s",
                 name, o->doubt.line, causes[o->doubt.cause], name, name);
  doubt_explain_triplets(name, o->triplets && o->doubt.cause == CAUSE_COUNT);
  return TIKHO_ERR_INPUT;
}

PetscErrorCode doubt_check_pair(const char *const names[2], const input_outline *A, const input_outline *B)
{
  if (A->doubt.level == DOUBT_NONE || B->doubt.level == DOUBT_NONE) return OK;
  if (A->doubt.level >= DOUBT_FAIR && B->doubt.level >= DOUBT_FAIR)
    return refuse("%s: line %" PRId64 " may be %s, and line %" PRId64 " of %s %s; if so, give --header %s "
                  "--header %s, and if they are data, --no-header %s",
                  names[0], A->doubt.line, causes[A->doubt.cause], B->doubt.line, names[1],
                  causes[B->doubt.cause], names[0], names[1], names[0]);
  TRY(doubt_check(names[0], A));
  return doubt_check(names[1], B);
}

void doubt_explain_extra_row(const char *name, const input_outline *o)
{
  if (o->doubt.level == DOUBT_NONE || !o->doubt.line) return;
  record_refusal("%s; if line %" PRId64 " of %s is %s, --header %s leaves it out", tikho_message(),
                 o->doubt.line, name, causes[o->doubt.cause], name);
}

void doubt_explain_triplets(const char *name, bool triplets)
{
  if (!triplets) return;
  record_refusal(
      "%s. %s looks like the 'i j value' triplets of a sparse matrix, which are read as Matrix Market: "
      "count from 1, and put the lines '%%%%MatrixMarket matrix coordinate real general' and "
      "'ROWS COLUMNS ENTRIES' above them",
      tikho_message(), name);
}
