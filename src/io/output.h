/* Writing arrays. Collective; files are synced before these return, and a failed write is a refusal. */
#pragma once

#include "matrix/matrix.h"

/* The extension for a format, which is named as in --format or by that extension. A NULL name goes by the
 * path's. Refuses a format that is unknown or was not built in. Not collective. */
PetscErrorCode output_extension(const char *name, const char *path, const char **extension);

/* The format is named as above. With `flat`, a single column is written with one axis where
 * the format has the notion. `names` head the columns of a CSV file, and may be NULL. */
PetscErrorCode output_array(MPI_Comm comm, const char *path, const char *format, const tikho_array *array,
                            bool flat, char *const *names);

/* Rows [first, first + array->columns) of a rows x array->rows .npy file become the array's columns.
 * The call with first = 0 creates the file. */
PetscErrorCode output_npy_rows(MPI_Comm comm, const char *path, int64_t rows, int64_t first,
                               const tikho_array *array);

/* Dense rows as .npy and sparse ones as Matrix Market, adding the extension to the stem. Refuses an
 * operator. */
PetscErrorCode output_matrix(const char *stem, const matrix *A);

/* A comma, and a number with 17 significant digits, or nothing for NaN. Not collective. */
void output_csv_number(FILE *file, double value);
/* The same for alpha, the rank and the steps. */
void output_csv_point(FILE *file, tikho_point point);

/* Text as one CSV field that a spreadsheet will not run as a formula. Not collective. */
void output_csv_text(FILE *file, const char *text);
