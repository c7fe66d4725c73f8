/* The commands and the options, as constant tables. */
#pragma once

#include "cli/options.h"
#include "cli/values.h"

typedef struct {
  const char *name, *summary;
  const char *forms[3]; /* of its operands and required options */
  int fewest, most;     /* operands */
} command_entry;

extern const command_entry COMMAND_TABLE[COMMANDS];

/* An option has a bit for each command that takes it, and these. */
enum {
  INCIDENTAL = 1 << COMMANDS, /* it has no bearing on the results, so --resume lets it change */
  REPEATABLE = INCIDENTAL << 1,
  PAIR = REPEATABLE << 1, /* a second value may follow, for the next field */
  AXES = PAIR << 1,       /* its sizes are joined by x, and not by commas */
  /* A host may give an array for its file: with a row for each datum, or one that each process has whole. */
  PER_DATUM = AXES << 1,
  PER_UNKNOWN = PER_DATUM << 1,
};

typedef struct {
  const char *name, *value; /* a flag has no value */
  unsigned traits;
  value_parser *parse;
  size_t field; /* its offset in a request */
  const char *help;
  const char *section; /* the heading that starts at this row */
} option_entry;

extern const option_entry OPTION_TABLE[];
extern const int OPTION_COUNT;

static inline bool option_serves(const option_entry *option, command c)
{
  return option->traits & (1U << c);
}

/* COMMANDS when there is none of that name. */
command command_named(const char *name);
