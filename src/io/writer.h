/* A file that all processes write together, each in contiguous ranges of its own. */
#pragma once

#include "io/buffer.h"

typedef struct {
  MPI_Comm comm;
  const char *path;
  FILE *file;
  int process;
  int error;      /* the first errno that this process met */
  int64_t offset; /* where the next section starts */
} writer;

/* Without `create`, the file must exist, and keeps its contents. */
PetscErrorCode writer_open(MPI_Comm comm, const char *path, bool create, writer *out);
/* Syncs the file, and refuses if any write failed. Must follow a writer_open that succeeded. */
PetscErrorCode writer_close(writer *w);

/* Writes at an offset from the start of the next section. Not collective. */
void writer_put(writer *w, int64_t offset, const void *bytes, int64_t size);
/* A section that is the same on every process. Not collective, but all must call it. */
void writer_header(writer *w, const void *bytes, int64_t size);

/* A section of the text of each process in turn. `print` is called twice: first to measure. */
typedef PetscErrorCode (*text_printer)(const void *context, FILE *file);
PetscErrorCode writer_text(writer *w, text_printer print, const void *context);

/* Makes a file with one contiguous dataset of doubles, which are still to be written at *offset.
 * Not collective. */
PetscErrorCode hdf5_create(const char *path, const char *name, int axes, const int64_t shape[2],
                           int64_t *offset);
