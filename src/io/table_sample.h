/* The first records of a table, cut into fields under the delimiter that suits them. Not collective. */
#pragma once

#include "io/fields.h"

enum { MAX_RECORDS = 256 };

typedef struct {
  const char *begin, *comment; /* the comment line right above it, or NULL */
  int64_t fields, filled;      /* all, and up to the last that is not empty */
  int64_t numbers, words;
  int64_t integers; /* the numbers that are nothing but digits */
  bool after_gap, first_empty, first_quoted;
} record;

/* Records of the data's width are called regular. */
typedef struct {
  dialect dialect;
  const char *end;
  record records[MAX_RECORDS];
  int count;
  int64_t width;
} sample;

typedef struct {
  const sample *s;
  const char *at;
  bool last;
  int64_t index;
  field text;
  field_kind kind;
  double value;
} cursor;

void sample_take(const text_head *head, const conventions *given, sample *out);
/* Fills in the record that starts at r->begin, and returns its end. */
const char *sample_describe(const sample *s, record *r);

/* Before the first field of the record at `at`. */
static inline cursor cursor_at(const sample *s, const char *at)
{
  return (cursor){.s = s, .at = at, .index = -1};
}

/* False after the last field. */
bool cursor_advance(cursor *c);
