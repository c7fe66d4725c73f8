/* A checkpoint: one versioned, checksummed file of named arrays, which appears whole or not at all.
 *
 * A store is opened for writing or for reading, and the same calls then write or read it, so that an object
 * describes its state once. Every call is collective. Damage, and a failed write, are refusals. */
#pragma once

#include "parallel/block.h"

typedef struct store store;

/* The fingerprint stands for the inputs and options. */
PetscErrorCode store_create(MPI_Comm comm, const char *path, uint64_t fingerprint, store **out);
/* *out is NULL when there is no file to open. */
PetscErrorCode store_open(MPI_Comm comm, const char *path, store **out);
/* Refuses a file that was written with another fingerprint. */
PetscErrorCode store_require(const store *s, uint64_t fingerprint);
/* Puts a written store in place of the file at its path. */
PetscErrorCode store_commit(store *s);
/* Discards a written store that was not committed. */
PetscErrorCode store_destroy(store **s);

bool store_reading(const store *s);
/* The version of the format: 1 in a file of release 0.1.0, and otherwise 2. */
int store_version(const store *s);
/* Whether the writer had as many processes as we have. */
bool store_same_processes(const store *s);

/* Records are read in the order in which they were written, and their names and sizes must match. */

/* Doubles, integers or bytes that are the same on every process. */
PetscErrorCode store_shared(store *s, const char *name, void *data, size_t bytes);
/* A block, by global row, so under any layout. */
PetscErrorCode store_block(store *s, const char *name, block *b);
/* The same with its width. Reading makes the block anew, on these rows. */
PetscErrorCode store_new_block(store *s, const char *name, const layout *rows, block *b);
/* Each process's own bytes, which only as many processes can read back. */
PetscErrorCode store_local(store *s, const char *name, void *data, size_t bytes);
/* Passes over records until the next one to be read has this name. */
PetscErrorCode store_seek(store *s, const char *name, bool *found);
