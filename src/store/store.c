/* The file is a header and then records, each a label and a payload padded to whole words. A payload's
 * checksum is a sum over its words, each mixed with its position, so that processes check their own ranges
 * and the total does not depend on how the payload was dealt out. The header is written last. */
#include "store/store.h"

#include "parallel/random.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

enum { FORMAT_VERSION = 2, WORD = sizeof(uint64_t) };
static const char MAGIC[WORD] = "tikhock";

typedef struct {
  char magic[WORD];
  uint64_t version, fingerprint;
  int64_t processes, size;
  uint64_t checksum; /* of the fields above */
} header;

typedef struct {
  uint64_t name; /* hashed */
  int64_t size;
  uint64_t checksum;
} label;

/* This process's bytes [first, first + count) of a payload. The shape goes into the checksum. */
typedef struct {
  void *data;
  int64_t first, count, size;
  uint64_t shape;
} share;

struct store {
  MPI_Comm comm;
  int process, processes, file;
  bool reading;
  char *path, *draft; /* a store is written as its draft, and then renamed */
  header header;
  int64_t position;
};

static int64_t whole_words(int64_t bytes)
{
  return (bytes + WORD - 1) / WORD * WORD;
}

static uint64_t checksum(const void *data, int64_t first, int64_t count)
{
  uint64_t sum = 0;
  for (int64_t done = 0; done < count; done += WORD) {
    uint64_t word = 0;
    if (count - done >= WORD)
      memcpy(&word, (const char *)data + done, WORD);
    else
      memcpy(&word, (const char *)data + done, (size_t)(count - done));
    sum += random_bits(word, first + done);
  }
  return sum;
}

static PetscErrorCode refuse_access(const store *s)
{
  return refuse("cannot %s the checkpoint %s: %s", s->reading ? "read" : "write", s->path, strerror(errno));
}

static PetscErrorCode refuse_damage(const store *s)
{
  return refuse("the checkpoint %s is damaged; remove it to start afresh", s->path);
}

/* Reads or writes one range of the file. Not collective. */
static PetscErrorCode transfer(const store *s, void *data, int64_t offset, int64_t count)
{
  for (int64_t done = 0; done < count;) {
    char *next = (char *)data + done;
    const size_t wanted = (size_t)(count - done);
    const ssize_t moved = s->reading ? pread(s->file, next, wanted, offset + done)
                                     : pwrite(s->file, next, wanted, offset + done);
    if (moved < 0 && errno != EINTR) return refuse_access(s);
    if (moved == 0) return refuse_damage(s);
    done += max64(moved, 0);
  }
  return OK;
}

/* Process 0 reads or writes a header or a label, and all then hold it. */
static PetscErrorCode transfer_common(const store *s, void *data, int64_t offset, int64_t count)
{
  TRY(agree(s->comm, s->process == 0 ? transfer(s, data, offset, count) : OK));
  return broadcast_bytes(s->comm, data, count);
}

/* ---- Opening and closing ---- */

static PetscErrorCode store_new(MPI_Comm comm, const char *path, bool reading, store **out)
{
  NEW(*out, 1);
  store *s = *out;
  *s = (store){.comm = comm, .file = -1, .reading = reading, .position = sizeof(header)};
  TRY_MPI(MPI_Comm_rank(comm, &s->process));
  TRY_MPI(MPI_Comm_size(comm, &s->processes));
  return PetscStrallocpy(path, &s->path);
}

static PetscErrorCode open_file(store *s, const char *path, int flags)
{
  s->file = open(path, flags | O_CLOEXEC, 0666);
  return s->file < 0 ? refuse_access(s) : OK;
}

static PetscErrorCode begin_draft(store *s)
{
  const size_t size = strlen(s->path) + sizeof ".draft";
  NEW(s->draft, size);
  snprintf(s->draft, size, "%s.draft", s->path);
  TRY(agree(s->comm, s->process == 0 ? open_file(s, s->draft, O_WRONLY | O_CREAT | O_TRUNC) : OK));
  return agree(s->comm, s->process == 0 ? OK : open_file(s, s->draft, O_WRONLY));
}

PetscErrorCode store_create(MPI_Comm comm, const char *path, uint64_t fingerprint, store **out)
{
  TRY(store_new(comm, path, false, out));
  store *s = *out;
  s->header = (header){.version = FORMAT_VERSION, .fingerprint = fingerprint, .processes = s->processes};
  memcpy(s->header.magic, MAGIC, WORD);
  const PetscErrorCode outcome = begin_draft(s);
  if (outcome == TIKHO_ERR_INPUT) TRY(store_destroy(out));
  return outcome;
}

static PetscErrorCode read_header(store *s)
{
  const header *h = &s->header;
  TRY(agree(s->comm, open_file(s, s->path, O_RDONLY)));
  TRY(transfer_common(s, &s->header, 0, sizeof *h));
  if (memcmp(h->magic, MAGIC, WORD) != 0) return refuse_damage(s);
  if (h->version < 1 || h->version > FORMAT_VERSION)
    return refuse("the checkpoint %s is damaged or from a later release: its format version is %" PRIu64
                  ", not %d",
                  s->path, h->version, FORMAT_VERSION);
  if (h->checksum != checksum(h, 0, offsetof(header, checksum))) return refuse_damage(s);
  return agree(s->comm, lseek(s->file, 0, SEEK_END) == h->size ? OK : refuse_damage(s));
}

PetscErrorCode store_open(MPI_Comm comm, const char *path, store **out)
{
  TRY(store_new(comm, path, true, out));
  int absent = (*out)->process == 0 && access(path, F_OK) != 0 && errno == ENOENT;
  TRY(broadcast_bytes(comm, &absent, sizeof absent));
  const PetscErrorCode outcome = absent ? OK : read_header(*out);
  if (absent || outcome == TIKHO_ERR_INPUT) TRY(store_destroy(out));
  return outcome;
}

PetscErrorCode store_require(const store *s, uint64_t fingerprint)
{
  if (s->header.fingerprint == fingerprint) return OK;
  return refuse("the checkpoint %s was written for other inputs or options", s->path);
}

/* The new name outlasts a power cut once its folder is flushed. Not every file system can do that. */
static void flush_folder(char *path)
{
  const int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  (void)fsync(folder);
  close(folder);
}

static PetscErrorCode publish(store *s)
{
  s->header.size = s->position;
  s->header.checksum = checksum(&s->header, 0, offsetof(header, checksum));
  TRY(transfer(s, &s->header, 0, sizeof s->header));
  if (ftruncate(s->file, s->position) || fsync(s->file) || rename(s->draft, s->path)) return refuse_access(s);
  flush_folder(s->draft);
  return OK;
}

PetscErrorCode store_commit(store *s)
{
  ENSURE(s->draft, "only a store that is being written can be committed");
  TRY(agree(s->comm, fsync(s->file) ? refuse_access(s) : OK));
  TRY(agree(s->comm, s->process == 0 ? publish(s) : OK));
  return PetscFree(s->draft);
}

PetscErrorCode store_destroy(store **s)
{
  if (!*s) return OK;
  if ((*s)->file >= 0) close((*s)->file);
  if ((*s)->draft && (*s)->process == 0) unlink((*s)->draft);
  FREE((*s)->draft);
  FREE((*s)->path);
  return PetscFree(*s);
}

bool store_reading(const store *s)
{
  return s->reading;
}

int store_version(const store *s)
{
  return (int)s->header.version;
}

bool store_same_processes(const store *s)
{
  return s->header.processes == s->processes;
}

/* ---- Records ---- */

static PetscErrorCode record(store *s, const char *name, share mine)
{
  label found, wanted = {.name = random_stream(0, name), .size = mine.size};
  if (s->reading) {
    TRY(transfer_common(s, &found, s->position, sizeof found));
    if (found.name != wanted.name || found.size != wanted.size)
      return refuse("the checkpoint %s is damaged, or its record \"%s\" does not fit this run", s->path,
                    name);
  }
  const int64_t payload = s->position + (int64_t)sizeof(label);
  TRY(agree(s->comm, transfer(s, mine.data, payload + mine.first, mine.count)));
  wanted.checksum = checksum(mine.data, mine.first, mine.count) + mine.shape;
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &wanted.checksum, 1, MPI_UINT64_T, MPI_SUM, s->comm));
  if (!s->reading)
    TRY(transfer_common(s, &wanted, s->position, sizeof wanted));
  else if (found.checksum != wanted.checksum)
    return refuse_damage(s);
  s->position = payload + whole_words(mine.size);
  return OK;
}

PetscErrorCode store_shared(store *s, const char *name, void *data, size_t bytes)
{
  share mine = {.data = data, .count = s->process == 0 ? (int64_t)bytes : 0, .size = (int64_t)bytes};
  if (!s->reading) return record(s, name, mine);

  /* Callers keep their counts in such records, and must never be left with damaged ones. */
  SCRATCH(char, unchecked, mine.count);
  mine.data = unchecked;
  TRY(record(s, name, mine));
  if (mine.count) memcpy(data, unchecked, bytes);
  return broadcast_bytes(s->comm, data, mine.size);
}

PetscErrorCode store_block(store *s, const char *name, block *b)
{
  const int64_t row = b->width * WORD;
  const uint64_t shape = s->process == 0 ? (uint64_t)b->width : 0;
  return record(s, name,
                (share){b->values, b->rows->first * row, b->rows->count * row, b->rows->size * row, shape});
}

PetscErrorCode store_new_block(store *s, const char *name, const layout *rows, block *b)
{
  int64_t width = b->width;
  TRY(store_shared(s, "width", &width, sizeof width));
  if (s->reading) {
    block_destroy(b);
    TRY(block_create(rows, width, b));
  }
  return store_block(s, name, b);
}

PetscErrorCode store_local(store *s, const char *name, void *data, size_t bytes)
{
  if (!store_same_processes(s))
    return refuse("the checkpoint %s needs the %" PRId64 " processes that wrote it, not %d", s->path,
                  s->header.processes, s->processes);
  COUNTED_LAYOUT(padded, s->comm, whole_words((int64_t)bytes));
  return record(s, name,
                (share){data, padded->first, (int64_t)bytes, padded->size, random_bits(bytes, s->process)});
}

PetscErrorCode store_seek(store *s, const char *name, bool *found)
{
  for (*found = false; s->position < s->header.size;) {
    label next;
    TRY(transfer_common(s, &next, s->position, sizeof next));
    *found = next.name == random_stream(0, name);
    if (*found) return OK;
    if (next.size < 0 || next.size > s->header.size) return refuse_damage(s);
    s->position += (int64_t)sizeof next + whole_words(next.size);
  }
  return OK;
}
