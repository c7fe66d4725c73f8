/* The folder that --save-svd writes and --use-svd reads. Collective. */
#pragma once

#include "report/folder.h"
#include "report/run.h"

/* Its files are U, sigma and V, in that order. */
extern const folder_kind SVD_FOLDER;

PetscErrorCode saved_svd_write(tikho_solver *solver, const run *r, folder *f);
/* Refuses a folder that is unfinished, or was saved for another size of A or with other options. Not
 * collective. */
PetscErrorCode saved_svd_check(const char *directory, const tikho_problem *p, const input_outline *A,
                               bool weighted);
