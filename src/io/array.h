/* An array of numbers in a binary file, read as doubles. Nothing here is collective. */
#pragma once

#include "io/format.h"

enum { MAX_AXES = 32 };

typedef struct {
  char kind; /* as NumPy's: 'f', 'i', 'u', or 'b' for booleans */
  int size;
  bool swapped; /* not in this machine's byte order */
} element;

typedef struct raw_array raw_array;
struct raw_array {
  char place[600]; /* for messages */
  element type;
  int axes;
  int64_t shape[MAX_AXES];
  bool fortran;    /* the first axis is the fastest */
  bool compressed; /* going back in it is slow */
  int64_t m, n;    /* the first axis, and all the others */

  /* Indices [first, first + count) of the first axis, in the array's own order. */
  PetscErrorCode (*read)(raw_array *a, int64_t first, int64_t count, double *values);
  void (*close)(raw_array *a);
  FILE *file;
  int64_t offset; /* of the data in the file, or a library's handle */
};

/* Completes an array whose shape is set. */
PetscErrorCode array_measure(raw_array *a);
/* The same for one at a->offset in a->file, which it will close, and which has `size` bytes. */
PetscErrorCode array_in_file(raw_array *a, int64_t size);
void array_close(raw_array *a);

/* Rows [first, first + count), row-major with the last axis fastest. Refuses NaN, and perhaps infinity. */
PetscErrorCode array_read_rows(raw_array *a, int64_t first, int64_t count, bool allow_infinite, double *rows);
/* Elements of a one-axis array, which must be integers in [lowest, highest]. */
PetscErrorCode array_read_integers(raw_array *a, int64_t first, int64_t count, int64_t lowest,
                                   int64_t highest, int64_t *integers);

/* Of the value at a position counted from 0. */
PetscErrorCode refuse_not_finite(const raw_array *a, int64_t row, int64_t column, double value);
/* Tells why a read from a->file has just failed. */
PetscErrorCode refuse_short_read(const raw_array *a);

void element_convert(element type, void *bytes, int64_t count, double *values);

static inline bool little_endian(void)
{
  return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
}

/* Reads the header of the .npy data that starts a->file. */
PetscErrorCode npy_open(raw_array *a, int64_t size);
