/* The file is a header and then records, each a label and a payload padded to whole words. A payload's
 * checksum is a sum over its words, each mixed with its position, so that processes check their own ranges
 * and the total does not depend on how the payload was dealt out. */
#include "store/store.h"

#include "parallel/random.h"
#include "parallel/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

enum { FORMAT_VERSION = 2, WORD = sizeof(uint64_t), READ_BACK = 1 << 18 /* bytes at a time */ };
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

struct store {
  MPI_Comm comm;
  int process, processes;
  bool reading;
  int file;           /* that is being read */
  shared_file *draft; /* that is being written */
  char *path;
  header header;
  int64_t position; /* of the present record's label */
  label present;
  uint64_t sum;     /* this process's part of the present record's checksum */
  uint64_t written; /* its part of the hash of the whole file */
  uint64_t digest;
};

static int64_t whole_words(int64_t bytes)
{
  return (bytes + WORD - 1) / WORD * WORD;
}

/* The word at a byte, filled up with zeros. */
static inline uint64_t word_at(const void *data, int64_t at, int64_t count)
{
  uint64_t word = 0;
  if (count - at >= WORD)
    memcpy(&word, (const char *)data + at, WORD);
  else
    memcpy(&word, (const char *)data + at, (size_t)(count - at));
  return word;
}

static uint64_t checksum(const void *data, int64_t first, int64_t count)
{
  uint64_t sum = 0;
  for (int64_t at = 0; at < count; at += WORD) sum += random_bits(word_at(data, at, count), first + at);
  return sum;
}

/* The same for the file as a whole. Zeros add nothing to it, so padding need not be written. */
static uint64_t file_hash(const void *data, int64_t offset, int64_t count)
{
  uint64_t sum = 0;
  for (int64_t at = 0; at < count; at += WORD)
    sum += mix_bits(word_at(data, at, count) * (uint64_t)(offset + at + 1));
  return sum;
}

static PetscErrorCode refuse_to_read(const store *s)
{
  return refuse("cannot read the checkpoint %s: %s", s->path, strerror(errno));
}

static PetscErrorCode refuse_damage(const store *s)
{
  if (!s->reading) return refuse("cannot write %s: it did not read back as it was written", s->path);
  return refuse("the checkpoint %s is damaged; remove it to start afresh", s->path);
}

/* These two are not collective. */
static PetscErrorCode read_range(const store *s, void *data, int64_t offset, int64_t count)
{
  for (int64_t done = 0; done < count;) {
    const ssize_t moved = pread(s->file, (char *)data + done, (size_t)(count - done), offset + done);
    if (moved < 0 && errno != EINTR) return refuse_to_read(s);
    if (moved == 0) return refuse_damage(s);
    done += max64(moved, 0);
  }
  return OK;
}

static void write_range(store *s, const void *data, int64_t offset, int64_t count)
{
  shared_file_put(s->draft, offset, data, count);
  s->written += file_hash(data, offset, count);
}

/* Process 0 reads a header or a label, and all then hold it. */
static PetscErrorCode read_common(const store *s, void *data, int64_t offset, int64_t count)
{
  TRY(agree(s->comm, s->process == 0 ? read_range(s, data, offset, count) : OK));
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

static PetscErrorCode open_to_read(store *s, const char *path)
{
  s->file = open(path, O_RDONLY | O_CLOEXEC);
  return agree(s->comm, s->file < 0 ? refuse_to_read(s) : OK);
}

PetscErrorCode store_create(MPI_Comm comm, const char *path, uint64_t fingerprint, store **out)
{
  TRY(store_new(comm, path, false, out));
  store *s = *out;
  s->header = (header){.version = FORMAT_VERSION, .fingerprint = fingerprint, .processes = s->processes};
  memcpy(s->header.magic, MAGIC, WORD);
  if (s->process == 0) shared_file_remove_drafts(path);
  const PetscErrorCode outcome = shared_file_create(comm, path, &s->draft);
  if (outcome == TIKHO_ERR_INPUT) TRY(store_destroy(out));
  return outcome;
}

static PetscErrorCode read_header(store *s)
{
  const header *h = &s->header;
  TRY(open_to_read(s, s->path));
  TRY(read_common(s, &s->header, 0, sizeof *h));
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
static void flush_folder(const char *path)
{
  char copy[PATH_MAX];
  snprintf(copy, sizeof copy, "%s", path);
  const int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  (void)fsync(folder);
  close(folder);
}

/* Adds the hash of this process's even share of the file. The node's cached copy would prove nothing. */
static PetscErrorCode hash_share(const store *s, uint64_t *hash)
{
  const int64_t words = s->header.size / WORD, end = WORD * even_start(words, s->processes, s->process + 1);
  const int64_t first = WORD * even_start(words, s->processes, s->process);
  if (first < end) (void)posix_fadvise(s->file, first, end - first, POSIX_FADV_DONTNEED);
  SCRATCH(char, buffer, min64(READ_BACK, end - first) + 1);
  for (int64_t offset = first; offset < end; offset += READ_BACK) {
    const int64_t count = min64(READ_BACK, end - offset);
    TRY(read_range(s, buffer, offset, count));
    *hash += file_hash(buffer, offset, count);
  }
  return OK;
}

static PetscErrorCode verify_draft(store *s)
{
  uint64_t difference = -s->written;
  TRY(open_to_read(s, shared_file_draft(s->draft)));
  TRY(agree(s->comm, hash_share(s, &difference)));
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &difference, 1, MPI_UINT64_T, MPI_SUM, s->comm));
  return difference ? refuse_damage(s) : OK;
}

/* The last record holds the digest. It ends on a whole word, and so gives the file its length. */
PetscErrorCode store_commit(store *s)
{
  ENSURE(s->draft, "only a store that is being written can be committed");
  TRY(store_shared(s, "digest", &(uint64_t){s->digest}, WORD));
  s->header.size = s->position;
  s->header.checksum = checksum(&s->header, 0, offsetof(header, checksum));
  if (s->process == 0) write_range(s, &s->header, 0, sizeof s->header);
  TRY(shared_file_close(s->draft));
  TRY(verify_draft(s));
  TRY(shared_file_publish(s->draft));
  if (s->process == 0) flush_folder(s->path);
  shared_file_destroy(&s->draft);
  return OK;
}

PetscErrorCode store_read_digest(store *s, uint64_t *digest)
{
  *digest = s->header.checksum;
  if (store_version(s) == 1) return OK;
  s->position = s->header.size - (int64_t)sizeof(label) - WORD;
  return store_shared(s, "digest", digest, WORD);
}

PetscErrorCode store_destroy(store **s)
{
  if (!*s) return OK;
  if ((*s)->file >= 0) close((*s)->file);
  shared_file_destroy(&(*s)->draft);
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

PetscErrorCode store_begin(store *s, const char *name, int64_t bytes)
{
  const label wanted = {.name = random_stream(0, name), .size = bytes};
  s->present = wanted;
  s->sum = 0;
  if (s->reading) TRY(read_common(s, &s->present, s->position, sizeof s->present));
  if (s->present.name == wanted.name && s->present.size == wanted.size) return OK;
  return refuse("the checkpoint %s is damaged, or its record \"%s\" does not fit this run", s->path, name);
}

PetscErrorCode store_piece(store *s, int64_t first, void *data, int64_t bytes)
{
  const int64_t offset = s->position + (int64_t)sizeof(label) + first;
  if (!s->reading) write_range(s, data, offset, bytes);
  TRY(s->reading ? agree(s->comm, read_range(s, data, offset, bytes)) : shared_file_pause(s->draft));
  s->sum += checksum(data, first, bytes);
  return OK;
}

PetscErrorCode store_end(store *s)
{
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &s->sum, 1, MPI_UINT64_T, MPI_SUM, s->comm));
  if (s->reading && s->sum != s->present.checksum) return refuse_damage(s);
  s->present.checksum = s->sum;
  if (!s->reading && s->process == 0) write_range(s, &s->present, s->position, sizeof s->present);
  s->digest = mix_bits(s->digest + s->present.name) + s->sum;
  s->position += (int64_t)sizeof(label) + whole_words(s->present.size);
  return OK;
}

/* This process's bytes [first, first + count) of a payload. The shape goes into the checksum. */
typedef struct {
  void *data;
  int64_t first, count, size;
  uint64_t shape;
} share;

static PetscErrorCode record(store *s, const char *name, share mine)
{
  TRY(store_begin(s, name, mine.size));
  TRY(store_piece(s, mine.first, mine.data, mine.count));
  s->sum += mine.shape;
  return store_end(s);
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

PetscErrorCode store_optional_block(store *s, const char *name, const layout *rows, block *b)
{
  bool made = b->values;
  TRY(store_shared(s, "made", &made, sizeof made));
  return made ? store_new_block(s, name, rows, b) : OK;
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
    TRY(read_common(s, &next, s->position, sizeof next));
    *found = next.name == random_stream(0, name);
    if (*found) return OK;
    if (next.size < 0 || next.size > s->header.size) return refuse_damage(s);
    s->position += (int64_t)sizeof next + whole_words(next.size);
  }
  return OK;
}
