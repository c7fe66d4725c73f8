/* The values of options. Each parser takes the whole text or refuses it, saying what it expected. */
#pragma once

#include "parallel/status.h"

typedef PetscErrorCode value_parser(const char *text, void *field);

value_parser parse_flag;        /* bool */
value_parser parse_text;        /* const char *, borrowed */
value_parser parse_positive;    /* double */
value_parser parse_level;       /* double, zero included */
value_parser parse_tolerance;   /* double in (0, 1) */
value_parser parse_correlation; /* double in (-1, 1) */
value_parser parse_ar1;         /* the same, or NaN from auto */
value_parser parse_bytes;       /* double, from 512M or 4GiB */
value_parser parse_count;       /* int64_t from 1 */
value_parser parse_seed;        /* uint64_t */
value_parser parse_shape;       /* int64_t[3], from 64x64 */
value_parser parse_lengths;     /* double[3], from 0.5,2 */
value_parser parse_missing;     /* missing_codes */
value_parser parse_file;        /* appends to a file_list */
value_parser parse_decimal;     /* char, from point or comma */
value_parser parse_penalty;     /* appends to a penalty_list, which owns the name */

/* A tikho_axis, which owns its values: `auto`, or a list of numbers and ranges. */
value_parser parse_reals;    /* a range is FIRST:LAST:COUNT, log-spaced */
value_parser parse_squares;  /* the same, squared */
value_parser parse_integers; /* a range is FIRST:LAST, or FIRST:LAST:COUNT log-spaced without repeats */

/* Whether the whole text is a number. Infinity is one; NaN is not. */
bool read_number(const char *text, double *value);
