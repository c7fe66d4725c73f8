/* An array of numbers in a binary file, read as doubles. Nothing here is collective. */
#pragma once

#include "io/format.h"
#include "io/packing.h"

enum { MAX_AXES = 32 };

typedef struct raw_array raw_array;
struct raw_array {
  char place[600]; /* for messages */
  element type;
  packing packing;
  int axes;
  int64_t shape[MAX_AXES];
  bool fortran;        /* the first axis is the fastest */
  bool compressed;     /* going back in it is slow */
  double buffer_bytes; /* that a library holds while it reads the array */
  int64_t m, n;        /* the first axis, and all the others */

  /* The stored numbers at indices [first, first + count) of the first axis, in the array's own order. */
  PetscErrorCode (*read)(raw_array *a, int64_t first, int64_t count, double *values);
  void (*close)(raw_array *a);
  FILE *file;
  int64_t offset;      /* of the data in the file, or a library's handle */
  const void *context; /* or what else the library needs */
};

/* Completes an array whose type and shape are set, and then refuses a complex one. */
PetscErrorCode array_measure(raw_array *a);
/* The same for one at a->offset in a->file, which it will close, and which has `size` bytes. */
PetscErrorCode array_in_file(raw_array *a, int64_t size);
void array_close(raw_array *a);

/* As a->read, but unpacked, with NaN for a missing value. */
PetscErrorCode array_read(raw_array *a, int64_t first, int64_t count, double *values);
/* Rows [first, first + count), row-major with the last axis fastest. Refuses NaN, and perhaps infinity. */
PetscErrorCode array_read_rows(raw_array *a, int64_t first, int64_t count, bool allow_infinite, double *rows);
/* Elements of a one-axis array, which must be integers in [lowest, highest]. */
PetscErrorCode array_read_integers(raw_array *a, int64_t first, int64_t count, int64_t lowest,
                                   int64_t highest, int64_t *integers);

/* Of the value at a position counted from 0. */
PetscErrorCode refuse_not_finite(const raw_array *a, int64_t row, int64_t column, double value);
/* Tells why a read from a->file has just failed. */
PetscErrorCode refuse_short_read(const raw_array *a);

static inline bool little_endian(void)
{
  return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
}

/* Reads the header of the .npy data that starts a->file. */
PetscErrorCode npy_open(raw_array *a, int64_t size);
