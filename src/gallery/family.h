/* What a family of test problems provides. Nothing here is collective unless it takes a communicator. */
#pragma once

#include "gallery/gallery.h"

enum { MAX_PARAMETERS = 5, INTEGRAL_FAMILIES = 8 };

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
  int64_t extent[3]; /* of an image: depth, height and width, where a 2-D image is one deep */
  tikho_storage storage;

  double *table; /* what prepare computes */
} recipe;

typedef struct {
  double from[3], to[3];
} ray;

struct family {
  tikho_entry entry;
  int max_axes;
  double (*truth)(const recipe *r, int64_t j);
  const char *default_size; /* NULL means 256 */
  parameter parameters[MAX_PARAMETERS];
  PetscErrorCode (*measure)(recipe *r); /* NULL means dense: M x N from "MxN", and N x N from "N" */
  PetscErrorCode (*prepare)(recipe *r); /* may be NULL */

  /* Dense problems give entries or whole rows. */
  double (*element)(const recipe *r, int64_t i, int64_t j);
  void (*dense_row)(const recipe *r, int64_t i, double *row);
  /* Sparse ones give a close upper bound on a row's length, then the row and its true length. */
  int64_t (*row_bound)(const recipe *r, int64_t i);
  int64_t (*sparse_row)(const recipe *r, int64_t i, int32_t *columns, double *values);
  ray (*ray)(const recipe *r, int64_t i); /* for rays.c, which makes those two from it */
  PetscErrorCode (*matrix_free)(MPI_Comm comm, const recipe *r, matrix **out);
};

extern const family integral_families[INTEGRAL_FAMILIES], blur_family, tomo_family, seismic_family,
    collinear_family, spectrum_family, random_family;

/* Finds the family, reads the settings and the size, and measures the problem. */
PetscErrorCode recipe_read(const gallery_request *request, recipe *r);

static inline PetscErrorCode measure_dense(recipe *r)
{
  r->m = r->size[0];
  r->n = r->shape[0] = r->size[r->axes - 1];
  r->nonzeros = r->m * r->n;
  r->storage = TIKHO_DENSE;
  return OK;
}

/* ---- Images: the unknowns of a 2-D or 3-D problem ---- */

/* The first parameter of such a family chooses the image. */
enum { SMOOTH, SPIKY, PHANTOM };
#define IMAGE_PARAMETER(kind)                                           \
  {                                                                     \
    .key = "truth", .fallback = (kind), .words = "smooth|spiky|phantom" \
  }
double image_truth(const recipe *r, int64_t j);

/* Sets the shape, the extent and n: N x N from "N". */
void measure_image(recipe *r);
void image_position(const int64_t extent[3], int64_t j, int64_t at[3]);

/* Convolution with taps[-radius..radius] along each axis of a shape, with zeros outside it. */
PetscErrorCode separable_create(MPI_Comm comm, const int64_t shape[3], int64_t radius, const double *taps,
                                matrix **out);
