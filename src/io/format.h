/* What a file format provides, and the set of files that it is asked to read. */
#pragma once

#include "io/input.h"
#include "io/local_rows.h"

#include <inttypes.h>

typedef struct file_format file_format;
typedef struct stored stored;
typedef struct catalogue catalogue;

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

/* A file of this folder defines NAME_format, and input.c lists it. */
struct file_format {
  const char *name, *summary;
  bool (*recognise)(const file_start *start);
  const char *library; /* an optional one. Without it, the functions below are NULL */

  /* A text format gives the outline, and this process's rows unless `rows` is NULL. */
  PetscErrorCode (*read)(const input_set *set, input_outline *outline, local_rows *rows);
  /* If it can hold targets: fills in all of a dataset but its matrices, and gives their rows. */
  PetscErrorCode (*read_dataset)(const input_set *set, dataset *d, local_rows *A, local_rows *B);
  /* Appends what `tikho info` shows beyond the outline; or is NULL. */
  PetscErrorCode (*describe)(const input_set *set, char **text);

  /* A binary format provides these instead, which are not collective. `open` describes a variable without
   * reading it, and finds out->values.place set. `list` is NULL where a file holds only one. */
  PetscErrorCode (*open)(const char *path, const char *variable, stored *out);
  PetscErrorCode (*list)(const char *path, catalogue *out);
  bool one_reader; /* one process must read all of a variable */
  bool sequential; /* it can be read from front to back, and so from a compressed file */
};

PetscErrorCode input_set_open(MPI_Comm comm, const char *name, input_options options, input_set *out);
void input_set_destroy(input_set *set);
/* As file_format.read, and refuses an empty matrix. */
PetscErrorCode input_set_read(const input_set *set, input_outline *outline, local_rows *rows);

/* Adds a line to the notes, if it fits. Not collective. */
void outline_note(input_outline *outline, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Refuses a file in a format that users have and tikho does not read, with a way to convert it. Not
 * collective. */
PetscErrorCode refuse_foreign(const file_start *start);
/* What is said of two such formats that come inside others which are read. */
extern const char OCTAVE_ADVICE[], MATLAB_OBJECT_ADVICE[];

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
                                       input_outline *outline, local_rows *rows);
PetscErrorCode shards_concatenate(const input_set *set, shard_reader read, input_outline *outline,
                                  local_rows *rows, shard_record *records);

/* Refuses the named file if the processes of comm cannot load it within the set's budget. Not collective. */
PetscErrorCode check_load(MPI_Comm comm, const input_set *set, const char *name, footprint peak);

/* Not collective. */
PetscErrorCode file_size(const char *path, int64_t *size);
/* A hash of what the file system tells of a file and of `others`, a line each or NULL. Any write changes it.
 * It is a whole number. */
double files_stamp(const char *path, const char *others);
void file_close(FILE **file);
