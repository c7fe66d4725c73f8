/* The cases of `tikho bench`, and its journal. Each group of processes appends whole lines to a CSV file of
 * its own, since appending to one file is not safe on NFS without locks. */
#pragma once

#include "report/report.h"

/* The lists that a study crosses. The last varies fastest, so that neighbouring cases share their matrix. */
typedef enum { PROBLEMS, SIZES, METHODS, RULES, FACTORS } factor;

typedef struct {
  int64_t index, draw;
  const char *names[FACTORS]; /* NULL for a list that was not given */
} study_case;

typedef struct {
  const char *command;
  const char *input; /* names the problem when it comes from files */
  struct {
    int count;
    char *text; /* which the names point into */
    const char **names;
  } lists[FACTORS];
  int64_t draws, cases;
  const char *stem; /* of the names of the journal's files */
} study;

study_case study_case_at(const study *s, int64_t index);

/* Starts a journal, or with `resume` keeps an earlier one. The journal holds the progress, and an empty
 * checkpoint beside it the fingerprint of its request and the hash of its input files. Collective. */
PetscErrorCode study_open(study *s, const folder *f, uint64_t fingerprint, bool resume);
/* Lists the cases that the journal lacks, and makes it ready for so many groups. Collective. */
PetscErrorCode study_pending(MPI_Comm comm, const study *s, int64_t groups, int64_t *pending, int64_t *count);
/* A row for a finished run, or without one for the last refusal. It is on disk when this returns. */
PetscErrorCode study_append(const study *s, int64_t group, const study_case *c, int processes, const run *r);
/* Stages bench.csv, which is the complete journal in the order of its cases, and its page. */
PetscErrorCode study_report(const study *s, folder *f);
