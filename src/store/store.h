/* A checkpoint: one versioned, checksummed file of named arrays, which appears whole or not at all.
 *
 * A store is opened for writing or for reading, and the same calls then write or read it, so that an object
 * describes its state once. Every call is collective. Damage, and a failed write, are refusals. */
#pragma once

#include "parallel/block.h"

typedef struct store store;

/* The fingerprint stands for the inputs and options; opening refuses a file that has another.
 * *out is NULL when there is no file to open. */
PetscErrorCode store_create(MPI_Comm comm, const char *path, uint64_t fingerprint, store **out);
PetscErrorCode store_open(MPI_Comm comm, const char *path, uint64_t fingerprint, store **out);
/* Puts a written store in place of the file at its path. */
PetscErrorCode store_commit(store *s);
/* Discards a written store that was not committed. */
PetscErrorCode store_destroy(store **s);

bool store_reading(const store *s);
/* Whether the writer had as many processes as we have. */
bool store_same_processes(const store *s);

/* Records are read in the order in which they were written, and their names and sizes must match. */

/* Doubles, integers or bytes that are the same on every process. */
PetscErrorCode store_shared(store *s, const char *name, void *data, size_t bytes);
/* A block, by global row, so under any layout. */
PetscErrorCode store_block(store *s, const char *name, block *b);
/* Each process's own bytes, which only as many processes can read back. */
PetscErrorCode store_local(store *s, const char *name, void *data, size_t bytes);
