/* The fields of a delimited record. A delimiter of ' ' stands for any run of blanks. */
#pragma once

#include "io/text.h"

typedef struct {
  char delimiter;
  char decimal; /* the user's, or 0 */
  const missing_codes *missing;
} dialect;

/* Without its quotes and padding. */
typedef struct {
  const char *begin, *end;
  bool quoted;
} field;

typedef enum { FIELD_EMPTY, FIELD_MISSING, FIELD_NUMBER, FIELD_TEXT } field_kind;

/* Takes the field at *at, and moves on to the next field, or after the *last to the next record.
 * False if its quotes do not close before `end`. */
bool field_next(const char **at, const char *end, char delimiter, field *out, bool *last);

/* A number may have a decimal comma, unless commas delimit. With the user's decimal mark it has no other, and
 * may have marks between thousands. The user's codes count as missing only where they are words. */
field_kind field_classify(field f, const dialect *d, double *value);

bool field_is_digits(field f);
/* The decimal mark of a number, or NULL. */
const char *field_mark(field f);
/* Whether that mark could stand between thousands, as in 1.234. */
bool field_is_grouped(field f, const char *mark);

/* The field as UTF-8 on one line, in *text, which is resized. */
PetscErrorCode field_text(field f, char **text);

bool line_is_comment(const char *at, char delimiter);
/* Whether it holds only blanks and delimiters. */
bool line_is_empty(const char *at, char delimiter);

/* The arguments for '%.*s' that show a field, cut short. */
#define FIELD(f) field_shown_length(f), (f).begin
int field_shown_length(field f);

static inline const char *skip_padding(const char *at, char delimiter)
{
  while (*at == ' ' || (*at == '\t' && delimiter != '\t')) at++;
  return at;
}

/* Where the next field or record starts, if a field ends at `at`; otherwise NULL. */
static inline const char *field_finish(const char *at, char delimiter, bool *last)
{
  const char *next = skip_padding(at, delimiter);
  *last = *next == '\n';
  if (*last || *next == delimiter) return next + 1;
  return delimiter == ' ' && next > at ? next : NULL;
}
