/* A new file that several processes write together, safely on any file system and without locks. It appears
 * under its name whole or not at all. Calls are collective unless said otherwise. */
#pragma once

#include "parallel/status.h"

typedef struct shared_file shared_file;

/* Begins a draft beside the path. Destroy *out after a refusal too. */
PetscErrorCode shared_file_create(MPI_Comm comm, const char *path, shared_file **out);
/* Discards a draft that was not published. Not collective. */
void shared_file_destroy(shared_file **f);
/* Where the draft is, until it is published. Not collective. */
const char *shared_file_draft(const shared_file *f);
/* Removes the drafts of this path that killed jobs have left. Not collective. */
void shared_file_remove_drafts(const char *path);

/* No byte may be written twice. A failure shows when the file is closed. Not collective. */
void shared_file_put(shared_file *f, int64_t offset, const void *bytes, int64_t size);
/* Bounds the memory that waits to be written. Call it now and then between writes that are scattered. */
PetscErrorCode shared_file_pause(shared_file *f);

/* Puts the draft on disk, or refuses if any write has failed. */
PetscErrorCode shared_file_close(shared_file *f);
/* Gives a closed draft its name, in place of any earlier file. */
PetscErrorCode shared_file_publish(shared_file *f);

/* The refusal of a path that cannot be written, by errno. Not collective. */
PetscErrorCode refuse_to_write(const char *path);
