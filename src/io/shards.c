/* From a name to its files, and from the files to one matrix. */
#include "io/format.h"
#include "parallel/groups.h"
#include "parallel/random.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

PetscErrorCode file_size(const char *path, int64_t *size)
{
  struct stat status;
  if (stat(path, &status) || access(path, R_OK)) return refuse("%s: %s", path, strerror(errno));
  if (!S_ISREG(status.st_mode))
    return refuse("%s: is %s, not a file", path, S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  *size = status.st_size;
  return OK;
}

/* The device is left out, as its number differs between nodes. The time of the last change of status is in,
 * since cp -p and rsync -t set that of the last write back. */
static uint64_t stamp_file(uint64_t hash, const char *path)
{
  struct stat s;
  if (stat(path, &s)) return hash;
  const int64_t facts[] = {(int64_t)s.st_ino, s.st_size,        s.st_mtim.tv_sec,
                           s.st_mtim.tv_nsec, s.st_ctim.tv_sec, s.st_ctim.tv_nsec};
  for (int k = 0; k < LENGTH(facts); k++) hash = random_bits(hash, facts[k]);
  return hash;
}

double files_stamp(const char *path, const char *others)
{
  uint64_t hash = stamp_file(0, path);
  for (const char *end; others && (end = strchr(others, '\n')); others = end + 1) {
    char other[PATH_MAX];
    snprintf(other, sizeof other, "%.*s", (int)(end - others), others);
    hash = stamp_file(hash, other);
  }
  return (double)(hash >> 11);
}

void file_close(FILE **file)
{
  if (*file) fclose(*file);
  *file = NULL;
}

/* Runs of digits compare as numbers, with or without leading zeros. */
static int natural_order(const void *left, const void *right)
{
  const char *a = *(char *const *)left, *b = *(char *const *)right;
  while (*a && *b) {
    size_t length = 1;
    if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
      a += strspn(a, "0"), b += strspn(b, "0");
      length = strspn(a, "0123456789");
      if (length != strspn(b, "0123456789")) return length < strspn(b, "0123456789") ? -1 : 1;
    }
    const int order = memcmp(a, b, length);
    if (order) return order;
    a += length, b += length;
  }
  return *a || *b ? strcmp(a, b) : strcmp(*(char *const *)left, *(char *const *)right);
}

/* Appends the paths, each with its terminator. A file of that very name comes before any reading of it as a
 * pattern. */
static PetscErrorCode add_matches(input_set *set, char *pattern, int64_t *bytes)
{
  SCOPED(globfree) glob_t found = {0};
  const bool exact = !access(pattern, F_OK);
  if (!exact && glob(pattern, GLOB_NOSORT, NULL, &found)) return OK;
  char **paths = exact ? &pattern : found.gl_pathv;
  const size_t count = exact ? 1 : found.gl_pathc;
  qsort(paths, count, sizeof *paths, natural_order);
  for (size_t i = 0; i < count; i++) {
    RESIZE(set->text, *bytes + (int64_t)strlen(paths[i]) + 1);
    *bytes = stpcpy(set->text + *bytes, paths[i]) + 1 - set->text;
  }
  return OK;
}

/* Paths and variables may both hold colons: the longest path that exists wins. */
static PetscErrorCode find_paths(input_set *set, int64_t *path_length, int64_t *bytes)
{
  SCOPED(free_scratch) char *path = NULL;
  TRY(append_text(&path, "%s", set->name));
  TRY(add_matches(set, path, bytes));
  for (char *colon; !*bytes && (colon = strrchr(path, ':'));) {
    *colon = 0;
    TRY(add_matches(set, path, bytes));
  }
  *path_length = (int64_t)strlen(path);
  if (*bytes) return OK;
  if (strpbrk(path, "*?[")) return refuse("%s: no file matches", set->name);
  TRY(file_size(path, &(int64_t){0}));
  return refuse("%s: is still being written; run again when it is complete", path);
}

PetscErrorCode input_exists(MPI_Comm comm, const char *name, bool *exists)
{
  SCOPED(input_set_destroy) input_set set = {0};
  int64_t path_length = 0, bytes = 0;
  struct stat status;
  TRY(append_text(&set.name, "%s", name));
  *exists = is_first_process(comm) && !find_paths(&set, &path_length, &bytes) && !stat(set.text, &status) &&
            S_ISREG(status.st_mode);
  return broadcast_bytes(comm, exists, sizeof *exists);
}

PetscErrorCode shards_find(input_set *set)
{
  int64_t path_length = 0, bytes = 0;
  TRY(agree(set->comm, is_first_process(set->comm) ? find_paths(set, &path_length, &bytes) : OK));
  TRY(broadcast_bytes(set->comm, &path_length, sizeof path_length));
  TRY(broadcast_buffer(set->comm, 0, &set->text, &bytes));
  set->variable = set->name[path_length] && set->name[path_length + 1] ? set->name + path_length + 1 : NULL;
  for (char *path = set->text; path < set->text + bytes; path += strlen(path) + 1) {
    RESIZE(set->paths, set->count + 1);
    set->paths[set->count++] = path;
  }
  return OK;
}

void input_set_destroy(input_set *set)
{
  free_scratch(&set->name);
  free_scratch(&set->text);
  free_scratch(&set->paths);
}

PetscErrorCode shards_visit(const input_set *set, shard_visitor visit, void *context)
{
  if (set->count == 1) return visit(set->comm, 0, context);
  group g;
  TRY(group_create(set->comm, set->count, &g));
  PetscErrorCode outcome = OK;
  const int64_t end = even_start(set->count, g.count, g.index + 1);
  for (int64_t shard = even_start(set->count, g.count, g.index); shard < end && !outcome; shard++)
    outcome = visit(g.comm, shard, context);
  if (outcome != TIKHO_ERR_INPUT) TRY(outcome);
  TRY(group_destroy(&g));
  return agree(set->comm, outcome);
}

typedef struct {
  const input_set *set;
  shard_reader read;
  input_outline first;
  double sums[4]; /* rows, nonzeros, the bytes to load them, and shards that cannot be streamed */
  shard_record *records;
  local_rows *rows;
} concatenation;

static PetscErrorCode append_shard(MPI_Comm comm, int64_t shard, void *context)
{
  concatenation *s = context;
  const char *path = s->set->paths[shard];
  input_outline own = {0};
  SCOPED(local_rows_destroy) local_rows rows = {0};
  input_set set = *s->set;
  const double held = s->rows ? local_rows_bytes(s->rows, s->first.n) : 0;
  set.options.budget.used += held;
  TRY(s->read(comm, &set, path, &own, s->rows ? &rows : NULL));
  if (own.m && own.n != s->first.n)
    return refuse("%s: has %" PRId64 " columns, but %s has %" PRId64, path, own.n, s->set->paths[0],
                  s->first.n);
  if (own.storage != s->first.storage)
    return refuse("%s: one of this shard and %s is dense and the other sparse", path, s->set->paths[0]);
  if (held > 0) TRY(check_load(comm, &set, path, footprint_sum(own.kept, own.kept))); /* it is copied */
  if (s->rows) TRY(local_rows_append(s->rows, &rows, own.n));
  if (!is_first_process(comm)) return OK;
  const double terms[] = {(double)own.m, (double)own.nonzeros, own.peak.split, !own.streamable};
  for (int k = 0; k < LENGTH(terms); k++) s->sums[k] += terms[k];
  if (s->records) s->records[shard] = (shard_record){(double)own.m, own.stamp};
  return OK;
}

PetscErrorCode shards_concatenate(const input_set *set, shard_reader read, input_outline *outline,
                                  local_rows *rows, shard_record *records)
{
  if (set->count == 1) {
    TRY(read(set->comm, set, set->paths[0], outline, rows));
    if (records) records[0] = (shard_record){(double)outline->m, outline->stamp};
    return OK;
  }
  concatenation s = {.set = set, .read = read, .records = records, .rows = rows};
  TRY(read(set->comm, set, set->paths[0], &s.first, NULL));
  TRY(shards_visit(set, append_shard, &s));
  TRY(sum_all(set->comm, LENGTH(s.sums), s.sums));
  if (records) TRY(sum_all(set->comm, 2 * set->count, (double *)records));
  if (s.sums[1] > 0x1p53) return refuse("%s: the shards hold more than 2^53 values", set->name);
  *outline = s.first;
  outline->m = (int64_t)s.sums[0];
  outline->nonzeros = (int64_t)s.sums[1];
  outline->kept = outline_of_matrix(outline->m, outline->n, outline->storage, outline->nonzeros).kept;
  outline->peak.split = s.sums[2];
  outline->shards = set->count;
  outline->streamable = s.sums[3] == 0;
  return OK;
}

/* Shards are taken to be of one size. A process that reads several holds one beside the others, and rows that
 * were dealt unevenly are held twice while they move. */
footprint input_peak(const input_outline *o, int processes)
{
  if (!o->shards) return o->peak;
  const double shards = (double)o->shards, turns = ceil(shards / processes);
  const double busiest = turns / fmax(1, floor(processes / shards)) * processes / shards; /* in even shares */
  const double reading = busiest * (turns > 1 ? o->kept.split + o->peak.split / turns : o->peak.split);
  const double moving = busiest > 1.1 ? (busiest + 1) * o->kept.split : 0;
  return (footprint){fmax(reading, moving), o->peak.each};
}
