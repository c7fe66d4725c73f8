/* What a family of test problems provides. Nothing here is collective unless it takes a communicator. */
#pragma once

#include "matrix/matrix.h"

enum { MAX_PARAMETERS = 5 };

/* A number in [low, high], or one of the words, whose value is then its position. */
typedef struct {
  const char *key;
  double fallback, low, high;
  bool whole;
  const char *words; /* "first|second|..." */
} parameter;

typedef struct family family;

/* One problem of a family. */
typedef struct {
  const family *family;
  int axes;
  int64_t size[3];              /* as the user gave it */
  double value[MAX_PARAMETERS]; /* in the order of the family's parameters */
  uint64_t stream;

  /* What measure decides. */
  int64_t m, n, nonzeros, shape[3];
  tikho_storage storage;

  double *table; /* what prepare computes */
} recipe;

struct family {
  tikho_entry entry;
  const char *default_size;
  int max_axes;
  parameter parameters[MAX_PARAMETERS];

  PetscErrorCode (*measure)(recipe *r);
  PetscErrorCode (*prepare)(recipe *r); /* may be NULL */
  double (*truth)(const recipe *r, int64_t j);

  /* Dense problems give entries or whole rows. */
  double (*element)(const recipe *r, int64_t i, int64_t j);
  void (*dense_row)(const recipe *r, int64_t i, double *row);
  /* Sparse ones give a close upper bound on a row's length, then the row and its true length. */
  int64_t (*row_bound)(const recipe *r, int64_t i);
  int64_t (*sparse_row)(const recipe *r, int64_t i, int32_t *columns, double *values);
  PetscErrorCode (*matrix_free)(MPI_Comm comm, const recipe *r, matrix **out);
};

extern const family shaw_family, phillips_family, baart_family, foxgood_family, gravity_family, heat_family,
    deriv2_family, i_laplace_family, blur_family, tomo_family, seismic_family, collinear_family,
    spectrum_family, random_family;

/* Reads a request's name and size into a recipe, and measures it. */
PetscErrorCode recipe_parse(const family *f, const char *settings, const char *size, recipe *r);
/* Its matrix. A streamed one takes over the table. */
PetscErrorCode recipe_build(MPI_Comm comm, recipe *r, matrix **out);

/* Dense, M x N from "MxN" and N x N from "N". */
PetscErrorCode measure_dense(recipe *r);

/* ---- Images: the unknowns of a 2-D or 3-D problem ---- */

/* The truths that an image may have, as the words of a parameter. */
#define IMAGE_TRUTHS "smooth|spiky|phantom"
typedef enum { SMOOTH, SPIKY, PHANTOM } image_kind;

/* Sets the shape and n: N x N from "N". */
void measure_image(recipe *r);
/* The shape as depth, height and width, where a 2-D image is one deep. */
void image_extent(const recipe *r, int64_t extent[3]);
void image_position(const int64_t extent[3], int64_t j, int64_t at[3]);
double image_value(const recipe *r, image_kind kind, int64_t j);

/* Convolution with taps[-radius..radius] along each axis of a shape, with zeros outside it. */
PetscErrorCode separable_create(MPI_Comm comm, const int64_t shape[3], int64_t radius, const double *taps,
                                matrix **out);
