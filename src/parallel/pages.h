/* Huge pages, for large arrays: they take far fewer faults to fill, and fewer TLB misses to jump around in.
 * Not collective. */
#pragma once

#include "parallel/status.h"

/* Asks for them before an array is first written. The system may decline. */
void pages_advise(void *array, size_t bytes);

/* A work area that is aligned to them, or to a cache line if it is small. A zeroed struct is empty. */
typedef struct {
  void *start;
  size_t bytes;
  char *allocation;
} pages;

/* Grows it if need be. The contents are undefined. */
PetscErrorCode pages_reserve(pages *p, size_t bytes);
void pages_destroy(pages *p);
