#include "io/ambiguity.h"

#include <inttypes.h>

static const char *const causes[] = {[CAUSE_NONE] = "a header or a count",
                                     [CAUSE_NUMBERING] = "pandas' header 0, 1, 2, ...",
                                     [CAUSE_NAMES] = "a header of numbers",
                                     [CAUSE_COUNT] = "a count of the rows below it"};

PetscErrorCode check_first_row(const char *name, const input_outline *o)
{
  if (o->first_row.level < AMBIGUITY_STRONG) return OK;
  return explain_triplets(refuse("%s: line %" PRId64
                                 " may be %s, or data; say which with --header %s or --no-header %s",
                                 name, o->first_row.line, causes[o->first_row.cause], name, name),
                          name, o->triplets && o->first_row.cause == CAUSE_COUNT);
}

PetscErrorCode check_first_rows(const char *const names[2], const input_outline *A, const input_outline *B)
{
  if (A->first_row.level == AMBIGUITY_NONE || B->first_row.level == AMBIGUITY_NONE) return OK;
  if (A->first_row.level >= AMBIGUITY_FAIR && B->first_row.level >= AMBIGUITY_FAIR)
    return refuse("%s: line %" PRId64 " may be %s, and line %" PRId64 " of %s %s; if so, give --header %s "
                  "--header %s, and if they are data, --no-header %s",
                  names[0], A->first_row.line, causes[A->first_row.cause], B->first_row.line, names[1],
                  causes[B->first_row.cause], names[0], names[1], names[0]);
  TRY(check_first_row(names[0], A));
  return check_first_row(names[1], B);
}

void explain_extra_row(const char *name, const input_outline *o)
{
  if (o->first_row.level == AMBIGUITY_NONE || !o->first_row.line) return;
  record_refusal("%s; if line %" PRId64 " of %s is %s, --header %s leaves it out", tikho_message(),
                 o->first_row.line, name, causes[o->first_row.cause], name);
}

PetscErrorCode explain_triplets(PetscErrorCode refusal, const char *name, bool triplets)
{
  if (!triplets) return refusal;
  return refuse(
      "%s. %s looks like the 'i j value' triplets of a sparse matrix, which are read as Matrix Market: "
      "count from 1, and put the lines '%%%%MatrixMarket matrix coordinate real general' and "
      "'ROWS COLUMNS ENTRIES' above them",
      tikho_message(), name);
}
