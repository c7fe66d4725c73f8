/* The options that name covariates: --covariates, --holdout-covariates and --unpenalized. */
#pragma once

#include "cli/loaded_problem.h"

/* Two steps of problem_load. The first follows the data, and the second the held-out set. */
PetscErrorCode load_unpenalized(const request *r, loaded_problem *in);
PetscErrorCode load_covariates(const request *r, loaded_problem *in);

/* Marks the columns of A that a list of names and globs picks from a table's features. Not collective. */
PetscErrorCode mark_features(const dataset *d, const char *option, const char *list, bool *marks);

/* Makes the covariates of a dataset's rows, and gives their number, or 0 if that is not known yet. The file
 * counts the rows that --drop-missing left out. */
PetscErrorCode read_covariates(loader *files, const char *name, const dataset *d, int64_t *count, block *out);
