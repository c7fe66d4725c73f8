/* A folder of results that is written all or nothing, by one job at a time.
 *
 * Results are finished when their manifest is there. It lists their files, and no other file is ever replaced
 * or deleted. New files gather in a hidden directory, and move up once they and their manifest are on disk;
 * if a job dies during those few renames, the next to claim the folder completes them. */
#pragma once

#include "io/output.h"
#include "report/json.h"

typedef struct {
  const char *manifest;
  const char *const *files; /* every name that may be written, up to a NULL */
  const char *checkpoint;   /* a file that finishing makes obsolete, or NULL */
} folder_kind;

typedef uint32_t file_set; /* a bit for each of the files of a kind */

typedef struct {
  MPI_Comm comm;
  const folder_kind *kind;
  char path[PATH_MAX / 2], staging[PATH_MAX * 3 / 4], checkpoint[PATH_MAX];
  bool finished, same_request; /* whether there are earlier results, and have our fingerprint */
  bool interrupted;            /* there is a checkpoint */
  uint64_t earlier_inputs;     /* the `inputs` of the earlier results; 0 if they recorded none */
  file_set earlier_files;      /* that their manifest lists */

  char fingerprint[17], staged[PATH_MAX];
  uint64_t inputs; /* a hash of the input files' values, which the owner sets for the manifest; or 0 */
  FILE *lock;      /* on process 0 */
  size_t created;  /* the length of the first directory in the path that we made, or 0 */
} folder;

/* Creates and locks the folder, or refuses. A NULL path takes a fresh tikho-run, tikho-run.1, ...
 * Release *out after a refusal too. Collective. */
PetscErrorCode folder_claim(MPI_Comm comm, const char *path, const folder_kind *kind, uint64_t fingerprint,
                            folder *out);
/* Refuses a folder that holds finished results, naming the option that would replace them. */
PetscErrorCode folder_require_unfinished(const folder *f);
/* Where to write a new file. Valid until the next call. */
const char *folder_stage(folder *f, const char *name);
/* Replaces any earlier results. Takes over the contents of the manifest, which process 0 must give.
 * Collective. */
PetscErrorCode folder_commit(folder *f, json_t *contents);
/* Discards what was not committed, and the folder itself if we made it and it is empty. Not collective. */
void folder_release(folder *f);
