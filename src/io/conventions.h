/* What the user says about files that do not say it themselves. Nothing here is collective. */
#pragma once

#include "parallel/status.h"

enum { MAX_CODES = 16, MAX_LISTED_FILES = 16 };

/* Names of inputs as they were given, or globs that match them. */
typedef struct {
  int count;
  const char *names[MAX_LISTED_FILES];
} file_list;

/* What stands for a missing value, such as -999. */
typedef struct {
  const char *list; /* comma-separated numbers and words, or NULL */
  int count;
  double numbers[MAX_CODES];
} missing_codes;

/* Strings are borrowed. A zeroed struct says nothing. */
typedef struct {
  file_list header, no_header; /* text whose first row of numbers is not data, and is */
  char decimal;                /* the decimal mark of tables, or 0 */
  missing_codes missing;
} conventions;

bool file_matches(const char *pattern, const char *name);
bool file_list_holds(const file_list *list, const char *name);

PetscErrorCode missing_parse(const char *list, missing_codes *out);
bool missing_has_word(const missing_codes *codes, const char *begin, const char *end);

static inline bool missing_has_number(const missing_codes *codes, double value)
{
  for (int k = 0; k < codes->count; k++)
    if (value == codes->numbers[k]) return true;
  return false;
}
