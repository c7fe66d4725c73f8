/* A study's CSV file, to which several processes append whole lines. Nothing here is collective. */
#pragma once

#include "study/study.h"

/* Starts a journal, or empties one. */
PetscErrorCode journal_create(const char *path);

/* A row for a finished run, or without one for the last refusal. It is on disk when this returns. */
PetscErrorCode journal_append(const char *path, const study *s, const study_case *c, int processes,
                              const run *r);

typedef struct {
  char *text;
  const char **rows; /* for each case: its line, or NULL */
} journal;

/* Also cuts off the half line that a killed job may have left. */
PetscErrorCode journal_read(const char *path, int64_t cases, journal *out);
void journal_destroy(journal *j);

extern const char JOURNAL_HEADER[];
