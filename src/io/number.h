/* Between decimal text and doubles, correctly rounded and whatever the locale. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Reads the longest number that starts at `begin`, with `point` as its decimal mark, and returns its end;
 * `begin` if there is none. Knows a leading plus, nan, inf, and Fortran's 1.5D+02 and 0.15-100.
 * Overflow gives infinity. */
const char *number_parse(const char *begin, const char *end, char point, double *value);

enum { NUMBER_WIDTH = 24 };

/* Writes what %.17g would, without a terminator, and returns its end. */
char *number_print(char *text, double value);

#ifdef __cplusplus
}
#endif
