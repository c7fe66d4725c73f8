/* The grid that the unknowns lie on: a box of cells, of which a mask may keep only some. Cells and unknowns
 * are both numbered with the last axis fastest. Every process holds all of it. */
#pragma once

#include "matrix/matrix.h"
#include "problem/index_list.h"

enum { NO_UNKNOWN = -1, NO_CELL = -1 };

/* Consecutive cells that the mask keeps, by the numbers of the first. Here, only the unknowns that lie
 * on cells are counted. */
typedef struct {
  int64_t cell, unknown;
} mask_run;

typedef struct {
  int64_t unknowns;
  int axes;
  int64_t shape[3];  /* an unused axis comes last, and is 1. Without a shape the unknowns form one line */
  double spacing[3]; /* the size of a cell along each axis */
  int64_t run_count;
  mask_run *runs; /* and one more, past the last cell and unknown; NULL if the unknowns are just the cells */
  bool masked;
  index_list outside; /* the unpenalised unknowns, which lie on no cell; borrowed from the problem */
} geometry;

/* From the problem's shape, mask, spacing and unpenalised columns, which it checks against the number of
 * unknowns. Collective, unlike the rest. */
PetscErrorCode geometry_create(const tikho_problem *p, int64_t unknowns, geometry *out);
void geometry_destroy(geometry *g);

/* The number of an unknown's cell in the box, or NO_CELL. */
int64_t geometry_cell(const geometry *g, int64_t unknown);
/* The unknown in the next cell along an axis; NO_UNKNOWN if that cell is masked or outside the box. */
int64_t geometry_next(const geometry *g, int64_t unknown, int axis);

/* The sides of a checkerboard that has about eight squares along each axis, in the units of the spacing. */
void geometry_default_squares(const geometry *g, double sides[3]);
/* +1 and -1 in squares with these sides: a model for resolution tests. An unknown on no cell is 0. */
void geometry_checkerboard(const geometry *g, const double sides[3], block *model);
