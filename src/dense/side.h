/* Every factorisation here has the form A = Q_left M Q_right^T. */
#pragma once

#include "linalg/blas.h"

typedef enum { LEFT, RIGHT } side;

static inline side opposite(side s)
{
  return s == LEFT ? RIGHT : LEFT;
}

/* Whole vectors on one process: entry i of vector j is values[i * count + j]. */
typedef struct {
  int64_t count;
  double *values;
} bundle;
