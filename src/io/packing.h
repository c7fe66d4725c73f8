/* How the numbers in a file stand for values, by the attribute conventions of the NetCDF Users Guide:
 * value = stored * scale_factor + add_offset, unless the stored number marks a missing value.
 * Nothing here is collective. */
#pragma once

#include "io/conventions.h"

typedef struct {
  char kind; /* as NumPy's: 'f', 'i', 'u', 'b' for booleans, or 'c' for complex numbers */
  int size;
  bool swapped; /* not in this machine's byte order */
} element;

/* A zeroed struct leaves the numbers as they are. */
typedef struct {
  double period, least; /* _Unsigned: integers wrap into [least, least + period) */
  missing_codes fill;   /* among the stored numbers */
  bool ranged;
  double range[2]; /* of the stored numbers that are valid */
  bool scaled;
  double scale, offset;
  missing_codes codes; /* the user's, among the values */
  char marks[200];     /* all that marks a missing value, for messages */
} packing;

/* Numbers, of which the first MAX_CODES are kept, or text. A zeroed struct is an attribute that is absent. */
typedef struct {
  int64_t count;
  bool integer;
  double numbers[MAX_CODES];
  char text[256];
} attribute;

typedef attribute (*attribute_reader)(const void *variable, const char *name);

/* With `prefilled`, what was never written holds netCDF's default fill value unless there is a _FillValue. */
PetscErrorCode packing_read(attribute_reader read, const void *variable, const char *place, element type,
                            bool prefilled, packing *out);
void packing_add_codes(packing *p, element type, const missing_codes *codes);

/* Turns stored numbers into values, and those that are missing into NaN. */
void packing_apply(const packing *p, int64_t count, double *values);
