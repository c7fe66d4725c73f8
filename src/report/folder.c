#include "report/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* In the staging directory, beside the new files. */
static const char LOCK[] = ".lock", DRAFT[] = ".draft", REPLACED[] = ".replaced";

static bool exists(const char *directory, const char *name)
{
  struct stat status;
  return lstat(path_join(directory, name).text, &status) == 0;
}

/* Orders the renames on disk. Some file systems cannot, and there is then nothing else to do. */
static void sync_directory(const char *path)
{
  const int descriptor = open(path, O_RDONLY);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

/* Removes the files whose names have the prefix, the lock apart. */
static void remove_files(const char *directory, const char *prefix)
{
  DIR *listing = opendir(directory);
  if (!listing) return;
  for (const struct dirent *entry; (entry = readdir(listing));)
    if (!strncmp(entry->d_name, prefix, strlen(prefix)) && strcmp(entry->d_name, LOCK) != 0)
      unlinkat(dirfd(listing), entry->d_name, 0);
  closedir(listing);
}

static file_set listed_files(const folder *f, const json_t *manifest)
{
  const json_t *files = json_object_get(manifest, "files");
  file_set listed = 0;
  for (size_t i = 0; i < json_array_size(files); i++) {
    const char *file = json_string_value(json_array_get(files, i));
    for (int k = 0; file && f->kind->files[k]; k++)
      if (!strcmp(file, f->kind->files[k])) listed |= 1U << k;
  }
  return listed;
}

static PetscErrorCode move(file_path from, file_path to)
{
  return rename(from.text, to.text) == 0 ? OK : refuse_to_write(to.text);
}

/* Moves complete results up from the staging directory. It may be cut short anywhere, and repeated. */
static PetscErrorCode publish(const folder *f, file_set obsolete)
{
  const char *manifest = f->kind->manifest, *name;
  if (exists(f->path, manifest)) TRY(move(path_join(f->path, manifest), path_join(f->staging, REPLACED)));
  if (exists(f->staging, REPLACED)) sync_directory(f->path);
  for (int k = 0; (name = f->kind->files[k]); k++) {
    if (exists(f->staging, name)) TRY(move(path_join(f->staging, name), path_join(f->path, name)));
    if (obsolete & 1U << k) unlink(path_join(f->path, name).text);
  }
  if (f->kind->checkpoint) remove_files(f->path, f->kind->checkpoint);
  sync_directory(f->path);
  TRY(move(path_join(f->staging, manifest), path_join(f->path, manifest)));
  sync_directory(f->path);
  return OK;
}

/* Completes the renames of a job that died during them. */
static PetscErrorCode recover(const folder *f)
{
  json_auto_t *fresh = NULL, *replaced = NULL;
  TRY(manifest_read(f->staging, f->kind->manifest, &fresh));
  if (exists(f->path, f->kind->manifest))
    TRY(manifest_read(f->path, f->kind->manifest, &replaced));
  else if (exists(f->staging, REPLACED))
    TRY(manifest_read(f->staging, REPLACED, &replaced));
  return publish(f, listed_files(f, replaced) & ~listed_files(f, fresh));
}

static PetscErrorCode make_fresh(folder *f)
{
  strcpy(f->path, "tikho-run");
  for (int number = 1; mkdir(f->path, 0777) != 0; number++) {
    if (errno != EEXIST) return refuse_to_write(f->path);
    snprintf(f->path, sizeof f->path, "tikho-run.%d", number);
  }
  f->created = strlen(f->path);
  return OK;
}

static PetscErrorCode make_with_parents(folder *f, const char *path)
{
  size_t length = strlen(path);
  while (length > 1 && path[length - 1] == '/') length--;
  if (length >= sizeof f->path) return refuse("the name of the output folder is too long");
  for (size_t end = 1; end <= length; end++) {
    f->path[end - 1] = path[end - 1];
    if (end < length && path[end] != '/') continue;
    if (mkdir(f->path, 0777) == 0)
      f->created = f->created ? f->created : end;
    else if (errno != EEXIST)
      return refuse_to_write(path);
  }
  return OK;
}

/* The system drops the lock of a job that is killed. Where a file system has no locks, we go without. */
static PetscErrorCode lock(folder *f)
{
  snprintf(f->staging, sizeof f->staging, "%s/.%s.new", f->path, f->kind->manifest);
  if (mkdir(f->staging, 0777) != 0 && errno != EEXIST) return refuse_to_write(f->path);
  const file_path path = path_join(f->staging, LOCK);
  FILE *file = fopen(path.text, "ae");
  if (!file) return refuse_to_write(f->path);
  const bool taken = flock(fileno(file), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  struct stat status;
  if (taken || fstat(fileno(file), &status) != 0 || status.st_nlink == 0 /* its owner has just left */) {
    fclose(file);
    return refuse("another job is writing to %s", f->path);
  }
  f->lock = file;
  return OK;
}

static PetscErrorCode check_not_in_the_way(const folder *f)
{
  for (int k = 0; f->kind->files[k]; k++)
    if (exists(f->path, f->kind->files[k]) && !(f->earlier_files & 1U << k))
      return refuse(
          "%s/%s is in the way, and tikho replaces only what it wrote: move it, or name another folder",
          f->path, f->kind->files[k]);
  return OK;
}

/* The earlier manifest can be large, so it is read only here, before any data are. */
static PetscErrorCode inspect(folder *f)
{
  json_auto_t *earlier = NULL;
  f->finished = exists(f->path, f->kind->manifest);
  if (f->finished) TRY(manifest_read(f->path, f->kind->manifest, &earlier));
  const char *fingerprint = json_string_value(json_object_get(earlier, "fingerprint"));
  f->same_request = fingerprint && !strcmp(fingerprint, f->fingerprint);
  const char *inputs = json_string_value(json_object_get(earlier, "inputs"));
  f->earlier_inputs = inputs ? strtoull(inputs, NULL, 16) : 0;
  f->earlier_files = listed_files(f, earlier);
  TRY(check_not_in_the_way(f));
  if (!f->kind->checkpoint) return OK;
  snprintf(f->checkpoint, sizeof f->checkpoint, "%s/%s", f->path, f->kind->checkpoint);
  f->interrupted = exists(f->path, f->kind->checkpoint);
  return OK;
}

static PetscErrorCode claim(folder *f, const char *path)
{
  TRY(path ? make_with_parents(f, path) : make_fresh(f));
  TRY(lock(f));
  if (exists(f->staging, f->kind->manifest)) TRY(recover(f));
  remove_files(f->staging, "");
  return inspect(f);
}

PetscErrorCode folder_claim(MPI_Comm comm, const char *path, const folder_kind *kind, uint64_t fingerprint,
                            folder *out)
{
  *out = (folder){.comm = comm, .kind = kind};
  snprintf(out->fingerprint, sizeof out->fingerprint, "%016" PRIx64, fingerprint);
  TRY(agree(comm, is_first_process(comm) ? claim(out, path) : OK));
  const int shared = offsetof(folder, fingerprint) - offsetof(folder, path);
  TRY_MPI(MPI_Bcast((char *)out + offsetof(folder, path), shared, MPI_BYTE, 0, comm));
  const bool visible = access(out->staging, W_OK) == 0;
  return agree(comm,
               visible ? OK : refuse("%s is not on a file system that all processes can write", out->path));
}

PetscErrorCode folder_require_unfinished(const folder *f)
{
  return f->finished ? refuse("%s holds finished results; --overwrite replaces them", f->path) : OK;
}

const char *folder_stage(folder *f, const char *name)
{
  snprintf(f->staged, sizeof f->staged, "%s/%s", f->staging, name);
  return f->staged;
}

static PetscErrorCode commit(folder *f, json_t *contents)
{
  json_t *files = json_array();
  for (const char *const *name = f->kind->files; *name; name++)
    if (exists(f->staging, *name)) json_array_append_new(files, json_string(*name));
  json_auto_t *manifest = json_pack("{si ss}", "format_version", FORMAT_VERSION, "version", TIKHO_VERSION);
  ENSURE(!json_object_update(manifest, contents) && !json_object_set_new(manifest, "files", files) &&
             !json_object_set_new(manifest, "fingerprint", json_string(f->fingerprint)),
         "the manifest could not be built");
  if (f->inputs) json_object_set_new(manifest, "inputs", json_sprintf("%016" PRIx64, f->inputs));

  const file_path draft = path_join(f->staging, DRAFT);
  FILE *file;
  TRY(output_open(draft.text, "w", &file));
  json_dumpf(manifest, file, JSON_INDENT(2));
  fputc('\n', file);
  TRY(output_close(draft.text, file));
  TRY(check_not_in_the_way(f)); /* the user may have added files while we worked */
  TRY(move(draft, path_join(f->staging, f->kind->manifest)));
  return publish(f, f->earlier_files & ~listed_files(f, manifest));
}

PetscErrorCode folder_commit(folder *f, json_t *contents)
{
  json_auto_t *owned = contents;
  TRY_MPI(MPI_Barrier(f->comm));
  return agree(f->comm, f->lock ? commit(f, owned) : OK);
}

void folder_release(folder *f)
{
  if (f->lock) {
    if (!exists(f->staging, f->kind->manifest)) remove_files(f->staging, "");
    unlink(path_join(f->staging, LOCK).text);
    fclose(f->lock);
    rmdir(f->staging);
  }
  while (f->created && strlen(f->path) >= f->created && rmdir(f->path) == 0) {
    char *slash = strrchr(f->path, '/');
    *(slash ? slash : f->path) = '\0';
  }
  f->lock = NULL;
  f->created = 0;
}
