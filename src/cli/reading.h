/* The files of one command: read under the user's conventions, and checked against each other's sizes. */
#pragma once

#include "io/input.h"

typedef struct {
  MPI_Comm comm;
  conventions conventions;
  char *notes; /* lines for the summary, which the owner frees */
} reading;

/* What a file of vectors must hold: `length` values in any shape, or if `several`, columns of that length. */
typedef struct {
  int64_t length;
  const char *along; /* "rows" or "columns", of A */
  bool several, infinite;
  bool measured; /* it holds data, and so perhaps the codes of --missing */
} vector_role;

/* These are not collective. */
PetscErrorCode check_vectors(const char *name, const input_outline *found, vector_role role);
PetscErrorCode check_pair(const char *const names[2], const input_outline *A, const input_outline *B);
PetscErrorCode check_penalty(const char *name, const input_outline *L, int64_t n);

/* `options` need no conventions. The outline may be NULL. */
PetscErrorCode read_matrix(reading *r, const char *name, input_options options, bool measured, matrix **A,
                           input_outline *outline);
PetscErrorCode read_vectors(reading *r, const char *name, vector_role role, block *out);
/* A matrix and its right-hand sides. *A may be set after a refusal too. */
PetscErrorCode read_pair(reading *r, const char *const names[2], bool stream, matrix **A, block *B);
