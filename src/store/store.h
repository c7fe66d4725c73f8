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
/* Puts a written store in place of the file at its path, once it has read back as it was written. */
PetscErrorCode store_commit(store *s);
/* A hash of all the records of a store that was opened for reading. No record can be read after it. */
PetscErrorCode store_read_digest(store *s, uint64_t *digest);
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
/* The same for a block that may not have been made. */
PetscErrorCode store_optional_block(store *s, const char *name, const layout *rows, block *b);
/* Each process's own bytes, which only as many processes can read back. Release 0.1.0 wrote such records. */
PetscErrorCode store_local(store *s, const char *name, void *data, size_t bytes);
/* A record in pieces, which the reader may cut and deal out differently. Each piece starts on a multiple of 8
 * bytes, and may be empty. Together they cover the record once. They are sound only if store_end succeeds. */
PetscErrorCode store_begin(store *s, const char *name, int64_t bytes);
PetscErrorCode store_piece(store *s, int64_t first, void *data, int64_t bytes);
PetscErrorCode store_end(store *s);
/* Passes over records until the next one to be read has this name. */
PetscErrorCode store_seek(store *s, const char *name, bool *found);
