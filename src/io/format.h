/* What a file format provides, and the set of files that it is asked to read. */
#pragma once

#include "io/portion.h"

#include <inttypes.h>

typedef struct file_format file_format;
typedef struct stored stored;

/* The files behind one name. The first tells the format of all. */
typedef struct {
  MPI_Comm comm;
  char *name, *variable; /* as given, and its part after the colon or NULL */
  char *text, **paths;   /* the paths point into the text */
  int64_t count;
  input_options options;
  const file_format *format;
} input_set;

/* The first bytes of a file's source, and then zeros. */
typedef struct {
  const char *path;
  char bytes[4096];
  bool plain, text;
} file_start;

struct file_format {
  const char *name, *summary;
  bool (*recognise)(const file_start *start);
  /* Gives the outline, and this process's rows unless `rows` is NULL. NULL if `library` was not built in. */
  PetscErrorCode (*read)(const input_set *set, input_outline *outline, portion *rows);
  const char *library;
  /* Appends what `tikho info` shows beyond the outline. */
  PetscErrorCode (*describe)(const input_set *set, char **text);

  /* Binary formats share binary_read, and provide these instead, which are not collective. `list` gives
   * the names of the variables, a line each, and is NULL where a file holds only one. */
  PetscErrorCode (*list)(const char *path, char **names);
  PetscErrorCode (*open)(const char *path, const char *variable, stored *out);
  /* Keeps the file open until `out` is closed, where that speeds up the opening of its variables; or NULL. */
  PetscErrorCode (*hold)(const char *path, stored *out);
  bool one_reader;
  bool sequential; /* it can be read from front to back, and so from a compressed file */
};

extern const file_format mtx_format, npy_format, npz_format, petsc_format, hdf5_format, netcdf_format,
    matlab_format, svmlight_format, table_format;

PetscErrorCode input_set_open(MPI_Comm comm, const char *name, input_options options, input_set *out);
/* Not collective. */
PetscErrorCode input_set_copy(const input_set *set, input_set *out);
void input_set_destroy(input_set *set);
/* As file_format.read, and refuses an empty matrix. */
PetscErrorCode input_set_read(const input_set *set, input_outline *outline, portion *rows);

/* Adds a line to the notes, if it fits. Not collective. */
void outline_note(input_outline *outline, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Splits the name into paths and a variable. */
PetscErrorCode shards_find(input_set *set);

/* Deals runs of shards to groups of consecutive processes, so that what the processes read is in order.
 * The visitor is collective over its group. */
typedef PetscErrorCode (*shard_visitor)(MPI_Comm group, int64_t shard, void *context);
PetscErrorCode shards_visit(const input_set *set, shard_visitor visit, void *context);

/* file_format.read, for a format whose shards can each be read on their own. `records` may be NULL, and
 * has a zeroed element for each shard. */
typedef struct {
  double rows, stamp;
} shard_record;
typedef PetscErrorCode (*shard_reader)(MPI_Comm group, const input_set *set, const char *path,
                                       input_outline *outline, portion *rows);
PetscErrorCode shards_stack(const input_set *set, shard_reader read, input_outline *outline, portion *rows,
                            shard_record *records);

/* Refuses an outline without rows or columns. Not collective. */
PetscErrorCode check_not_empty(const input_set *set, const input_outline *outline);

/* Not collective. */
PetscErrorCode file_size(const char *path, int64_t *size);
/* A hash of what the file system tells of a file and of `others`, a line each or NULL. Any write changes it.
 * It is a whole number. */
double files_stamp(const char *path, const char *others);
void file_close(FILE **file);
