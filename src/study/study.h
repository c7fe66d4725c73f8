/* A comparison of methods and rules: independent cases, solved by groups of processes. */
#pragma once

#include "report/run.h"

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
    const char **names;
  } lists[FACTORS];
  int64_t draws;

  /* These are collective over comm. Without solving, `check` refuses a case that cannot be solved there. */
  PetscErrorCode (*check)(void *context, MPI_Comm comm, const study_case *c, int *suggested_processes);
  /* The run lasts until the next call, or until `release`. */
  PetscErrorCode (*solve)(void *context, MPI_Comm comm, const study_case *c, run *out);
  PetscErrorCode (*release)(void *context);
  void *context;
} study;

int64_t study_case_count(const study *s);
study_case study_case_at(const study *s, int64_t index);

/* Refuses a name that is refused in all its cases. Else gives the most processes that a case suggests. */
PetscErrorCode study_check(MPI_Comm comm, const study *s, int *suggested_processes);

/* Starts a journal, or with `resume` keeps an earlier one. The journal holds the progress, and an empty
 * checkpoint beside it the fingerprint of its request and the hash of its input files, which is 0 if it has
 * none. */
PetscErrorCode study_open(MPI_Comm comm, const char *journal_path, const char *checkpoint,
                          uint64_t fingerprint, uint64_t inputs, bool resume);

/* Solves the cases that the journal lacks, on groups of at least `group_size` processes, and appends a row
 * for each as it finishes. A refused case gets a row too. */
PetscErrorCode study_run(MPI_Comm comm, const study *s, int64_t group_size, const char *journal_path);

/* Writes a complete journal in the order of its cases, and its page. Not collective. */
PetscErrorCode study_report(const study *s, const char *journal_path, const char *table_path,
                            const char *page_path);
