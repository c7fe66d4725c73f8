/* The rule is that each page of the file is written by one process alone.
 *
 * An NFS client widens a write to the whole of a page that it believes it knows (nfs_can_extend_write in
 * Linux's fs/nfs/write.c), and so overwrites what another node has put in that page. Locks would stop that,
 * but many mounts have none, and O_DSYNC waits for the disk at every write. So a process writes only the
 * pages that it fills. It sends each fragment of another page to that page's owner, and page k belongs to
 * process k mod P. Lustre and GPFS then need not pass a page between nodes either.
 *
 * A node may also go on resolving a name to the file that had it a minute ago (nfs(5), "Directory entry
 * caching"). So processes open only a draft whose name was never used before. */
#include "parallel/shared_file.h"

#include "parallel/layout.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
  PAGE = 1 << 16,        /* a multiple of the page of every kind of node */
  MOST_WAITING = 1 << 20 /* bytes of fragments on one process, past which a pause delivers them */
};
static const char DRAFT_MARK[] = ".draft-";

/* A part of one page. Its bytes follow it, in memory and in a message. */
typedef struct {
  int64_t offset, size;
} fragment;

struct shared_file {
  MPI_Comm comm;
  int process, processes, descriptor;
  int error; /* the first errno that this process met */
  bool owns_draft;
  char path[PATH_MAX], draft[PATH_MAX + 32];
  char *waiting;                /* fragments, one after another */
  int64_t used, capacity, last; /* in bytes; `last` is where the last fragment starts */
};

PetscErrorCode refuse_to_write(const char *path)
{
  return refuse("cannot write %s: %s", path, strerror(errno));
}

static PetscErrorCode create_draft(shared_file *f)
{
  struct stat status;
  if (stat(f->path, &status) == 0 && !S_ISREG(status.st_mode))
    return refuse("cannot write %s: it is not an ordinary file", f->path);
  uint64_t unique;
  if (getentropy(&unique, sizeof unique)) return refuse_to_write(f->path);
  snprintf(f->draft, sizeof f->draft, "%s%s%016" PRIx64, f->path, DRAFT_MARK, unique);
  f->descriptor = open(f->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  f->owns_draft = f->descriptor >= 0;
  return f->owns_draft ? OK : refuse_to_write(f->path);
}

PetscErrorCode shared_file_create(MPI_Comm comm, const char *path, shared_file **out)
{
  NEW(*out, 1);
  shared_file *f = *out;
  f->comm = comm;
  f->descriptor = -1;
  TRY_MPI(MPI_Comm_rank(comm, &f->process));
  TRY_MPI(MPI_Comm_size(comm, &f->processes));
  if (strlen(path) >= sizeof f->path) return refuse("the name of a file to be written is too long");
  snprintf(f->path, sizeof f->path, "%s", path);
  TRY(agree(comm, f->process == 0 ? create_draft(f) : OK));
  TRY(broadcast_bytes(comm, f->draft, sizeof f->draft));
  if (f->process != 0) f->descriptor = open(f->draft, O_WRONLY | O_CLOEXEC);
  return agree(comm, f->descriptor < 0 ? refuse_to_write(path) : OK);
}

void shared_file_destroy(shared_file **f)
{
  if (!*f) return;
  if ((*f)->descriptor >= 0) close((*f)->descriptor);
  if ((*f)->owns_draft) unlink((*f)->draft);
  free_scratch(&(*f)->waiting);
  free_scratch(f);
}

const char *shared_file_draft(const shared_file *f)
{
  return f->draft;
}

void shared_file_remove_drafts(const char *path)
{
  char folder[PATH_MAX], prefix[PATH_MAX + sizeof DRAFT_MARK];
  const char *slash = strrchr(path, '/');
  snprintf(folder, sizeof folder, "%s", path);
  snprintf(prefix, sizeof prefix, "%s%s", slash ? slash + 1 : path, DRAFT_MARK);
  DIR *listing = opendir(dirname(folder));
  if (!listing) return;
  for (const struct dirent *entry; (entry = readdir(listing));)
    if (!strncmp(entry->d_name, prefix, strlen(prefix))) unlinkat(dirfd(listing), entry->d_name, 0);
  closedir(listing);
}

/* ---- Writing ---- */

static void write_range(shared_file *f, int64_t offset, const char *bytes, int64_t size)
{
  for (int64_t done = 0; done < size && !f->error;) {
    const ssize_t written = pwrite(f->descriptor, bytes + done, (size_t)(size - done), offset + done);
    if (written == 0) f->error = ENOSPC;
    if (written < 0 && errno != EINTR) f->error = errno;
    done += max64(written, 0);
  }
}

static fragment fragment_at(const char *place)
{
  fragment found;
  memcpy(&found, place, sizeof found);
  return found;
}

/* With its bytes. */
static int64_t length_of(fragment part)
{
  return (int64_t)sizeof part + part.size;
}

static bool reserve(shared_file *f, int64_t bytes)
{
  if (f->used + bytes <= f->capacity) return true;
  f->capacity = f->used + f->used / 4 + bytes;
  if (PetscRealloc((size_t)f->capacity, &f->waiting)) f->error = ENOMEM;
  return !f->error;
}

/* Joins the bytes to the last fragment if they continue it, and writes a page that this completes. */
static void hold_back(shared_file *f, int64_t offset, const char *bytes, int64_t size)
{
  if (!size || f->error || !reserve(f, length_of((fragment){offset, size}))) return;
  fragment part = f->last < f->used ? fragment_at(f->waiting + f->last) : (fragment){-1, 0};
  if (part.offset + part.size != offset || offset % PAGE == 0) {
    part = (fragment){offset, 0};
    f->last = f->used;
  }
  char *kept = f->waiting + f->last + sizeof part;
  memcpy(kept + part.size, bytes, (size_t)size);
  part.size += size;
  memcpy(f->waiting + f->last, &part, sizeof part);
  f->used = f->last + (part.size == PAGE ? 0 : length_of(part));
  if (part.size == PAGE) write_range(f, part.offset, kept, PAGE);
}

void shared_file_put(shared_file *f, int64_t offset, const void *bytes, int64_t size)
{
  if (!size) return;
  const char *from = bytes;
  const int64_t head = min64(size, (PAGE - offset % PAGE) % PAGE), pages = (size - head) / PAGE * PAGE;
  hold_back(f, offset, from, head);
  write_range(f, offset + head, from + head, pages);
  hold_back(f, offset + head + pages, from + head + pages, size - head - pages);
}

static int owner_of(const shared_file *f, fragment part)
{
  return (int)(part.offset / PAGE % f->processes);
}

/* Sets where each process's part of a message starts, and gives the length of the whole. */
static int64_t lay_out(int processes, const int *lengths, int *starts)
{
  int64_t total = 0;
  for (int p = 0; p < processes; total += lengths[p++]) starts[p] = (int)min64(total, INT_MAX);
  return total;
}

/* Sends every fragment to the owner of its page, which writes it. */
static PetscErrorCode deliver(shared_file *f)
{
  const int64_t processes = f->processes;
  SCRATCH(int, sent, 4 * processes);
  int *sent_from = sent + processes, *received = sent_from + processes, *received_at = received + processes;
  fragment part;
  for (int64_t at = 0; at < f->used; at += length_of(part)) {
    part = fragment_at(f->waiting + at);
    sent[owner_of(f, part)] += (int)length_of(part);
  }
  TRY_MPI(MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, f->comm));
  const int64_t total = lay_out(f->processes, received, received_at);
  ENSURE(max64(total, f->used) <= INT_MAX, "too many fragments of %s were written without a pause", f->path);

  SCRATCH(char, outgoing, f->used + 1);
  SCRATCH(char, incoming, total + 1);
  lay_out(f->processes, sent, sent_from);
  for (int64_t at = 0; at < f->used; at += length_of(part)) {
    part = fragment_at(f->waiting + at);
    int *next = &sent_from[owner_of(f, part)];
    memcpy(outgoing + *next, f->waiting + at, (size_t)length_of(part));
    *next += (int)length_of(part);
  }
  lay_out(f->processes, sent, sent_from);
  f->used = f->last = 0;
  TRY_MPI(
      MPI_Alltoallv(outgoing, sent, sent_from, MPI_BYTE, incoming, received, received_at, MPI_BYTE, f->comm));
  for (int64_t at = 0; at < total; at += length_of(part)) {
    part = fragment_at(incoming + at);
    write_range(f, part.offset, incoming + at + sizeof part, part.size);
  }
  return OK;
}

PetscErrorCode shared_file_pause(shared_file *f)
{
  double most = (double)f->used;
  TRY(reduce_all(f->comm, MPI_MAX, 1, &most));
  return most > MOST_WAITING ? deliver(f) : OK;
}

/* NFS and Lustre may report a failed write only when the file is synced or closed. */
PetscErrorCode shared_file_close(shared_file *f)
{
  TRY(deliver(f));
  if (!f->error && fsync(f->descriptor) && errno != EINVAL) f->error = errno;
  if (close(f->descriptor) && !f->error) f->error = errno;
  f->descriptor = -1;
  errno = f->error;
  return agree(f->comm, f->error ? refuse_to_write(f->path) : OK);
}

PetscErrorCode shared_file_publish(shared_file *f)
{
  TRY(agree(f->comm, f->owns_draft && rename(f->draft, f->path) ? refuse_to_write(f->path) : OK));
  f->owns_draft = false;
  return OK;
}
