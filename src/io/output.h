/* Writing files. Collective; files are synced before these return, and a failed write is a refusal. */
#pragma once

#include "matrix/matrix.h"
#include "parallel/shared_file.h"

/* The extension for a format, which is named as in --format or by that extension. A NULL name goes by the
 * path's. Refuses a format that is unknown or was not built in. Not collective. */
PetscErrorCode output_extension(const char *name, const char *path, const char **extension);

/* The format is named as above. With `flat`, a single column is written with one axis where
 * the format has the notion. `names` head the columns of a CSV file, and may be NULL. */
PetscErrorCode output_array(MPI_Comm comm, const char *path, const char *format, const tikho_array *array,
                            bool flat, char *const *names);

/* A .npy file whose rows are the array's columns. */
PetscErrorCode output_npy_transposed(MPI_Comm comm, const char *path, const tikho_array *array);

/* Dense rows as .npy and sparse ones as Matrix Market, adding the extension to the stem. Refuses an
 * operator. */
PetscErrorCode output_matrix(const char *stem, const matrix *A);

/* A comma, and a number with 17 significant digits, or nothing for NaN. Not collective. */
void output_csv_number(FILE *file, double value);
/* The same for alpha, the rank and the steps. */
void output_csv_point(FILE *file, tikho_point point);

/* Text as one CSV field that a spreadsheet will not run as a formula. Not collective. */
void output_csv_text(FILE *file, const char *text);

/* A file of this process alone, in fopen's mode. Closing syncs it, and refuses if any write failed. Not
 * collective. */
PetscErrorCode output_open(const char *path, const char *mode, FILE **out);
PetscErrorCode output_close(const char *path, FILE *file);

/* A file that the processes write together, section by section. It takes its name when it is closed. */
typedef struct {
  MPI_Comm comm;
  const char *path;
  shared_file *file;
  int process;
  int64_t offset; /* where the next section starts */
} writer;

/* Declares an open writer, whose file is discarded unless it is closed before the end of its scope. */
#define OPEN_WRITER(name, comm, path)       \
  SCOPED(writer_destroy) writer name = {0}; \
  TRY(writer_open(comm, path, &name))

PetscErrorCode writer_open(MPI_Comm comm, const char *path, writer *out);
/* Syncs the file, and refuses if any write failed. */
PetscErrorCode writer_close(writer *w);
/* Not collective. */
void writer_destroy(writer *w);

/* Writes at an offset from the start of the next section. Not collective. */
void writer_put(writer *w, int64_t offset, const void *bytes, int64_t size);
/* A section that is the same on every process. Not collective, but all must call it. */
void writer_header(writer *w, const void *bytes, int64_t size);

/* A section of the text of each process in turn. `print` is called twice: first to measure. */
typedef PetscErrorCode (*text_printer)(const void *context, FILE *file);
PetscErrorCode writer_text(writer *w, text_printer print, const void *context);

/* Rows [first, first + array->columns) of a rows x array->rows .npy file become the array's columns. The
 * call with first = 0 comes first. */
PetscErrorCode writer_npy_rows(writer *w, int64_t rows, int64_t first, const tikho_array *array);

/* Makes a file with one contiguous dataset of doubles, which are still to be written at *offset. False if it
 * cannot. Not collective. */
bool hdf5_create(const char *path, const char *name, int axes, const int64_t shape[2], int64_t *offset);
