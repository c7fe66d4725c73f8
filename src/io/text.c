#include "io/text.h"

#include "io/source.h"

enum {
  CHUNK = 1 << 18,        /* bytes that stay in cache from the read to the parse */
  LONGEST_LINE = 1 << 30, /* so that a chunk fits one message */
  TAG = 7201,
};

/* Reads [offset, end) of the decompressed file in chunks of whole lines. */
typedef struct {
  const char *path;
  source *file;
  int64_t offset, end;
  bool quoted;
  load_budget budget;
  char *buffer;
  int64_t capacity, held, given; /* the chunk that was last given out leads what is held */
} line_reader;

static void reader_close(line_reader *r)
{
  source_close(&r->file);
  free_scratch(&r->buffer);
}

static PetscErrorCode reader_open(const char *path, load_budget budget, line_reader *r)
{
  *r = (line_reader){.path = path, .end = INT64_MAX, .budget = budget};
  return source_open(path, &r->file);
}

static PetscErrorCode reader_seek(line_reader *r, int64_t offset, int64_t end)
{
  r->offset = offset, r->end = end;
  r->held = r->given = 0;
  return source_seek(r->file, offset);
}

static PetscErrorCode reader_fill(line_reader *r, int64_t bytes)
{
  if (r->held >= LONGEST_LINE) return refuse("%s: has a line of more than 1 GiB", r->path);
  bytes = min64(min64(bytes, LONGEST_LINE - r->held), r->end - r->offset);
  if (r->held + bytes + 1 > r->capacity) {
    r->capacity = r->held + bytes + CHUNK;
    /* A long line is held twice: here, and in the head or as numbers. */
    if (r->held > CHUNK)
      TRY(budget_check(r->budget, r->path, (footprint){.each = 2 * (double)r->capacity}, 1));
    RESIZE(r->buffer, r->capacity);
  }
  int64_t got;
  TRY(source_read(r->file, r->buffer + r->held, bytes, &got));
  r->held += got, r->offset += got;
  if (got < bytes) r->end = r->offset;
  return OK;
}

/* Whether a line ends with byte k. A final \r cannot tell yet. */
static bool ends_line(const line_reader *r, int64_t k)
{
  return r->buffer[k] == '\n' || (r->buffer[k] == '\r' && k + 1 < r->held && r->buffer[k + 1] != '\n');
}

static int64_t whole_records(const line_reader *r)
{
  bool inside = r->quoted && count_bytes(r->buffer, r->buffer + r->held, '"') % 2;
  int64_t length = r->held;
  for (; length && (inside || !ends_line(r, length - 1)); length--)
    if (r->quoted && r->buffer[length - 1] == '"') inside = !inside;
  return length;
}

static void unify_line_ends(char *begin, const char *end)
{
  for (char *at = begin; (at = memchr(at, '\r', (size_t)(end - at))); at++)
    *at = at + 1 < end && at[1] == '\n' ? ' ' : '\n';
}

/* The next chunk is r->buffer[0, r->given), and empty at the end. */
static PetscErrorCode reader_next(line_reader *r, int64_t bytes)
{
  r->held -= r->given;
  if (r->held) memmove(r->buffer, r->buffer + r->given, (size_t)r->held);
  for (r->given = 0; !r->given;) {
    TRY(reader_fill(r, max64(bytes, r->held)));
    if (r->offset == r->end) {
      if (r->held && r->buffer[r->held - 1] != '\n') r->buffer[r->held++] = '\n';
      r->given = r->held;
      break;
    }
    r->given = whole_records(r);
  }
  unify_line_ends(r->buffer, r->buffer + r->given);
  return OK;
}

static int64_t count_records(const char *begin, const char *end)
{
  int64_t count = 0;
  for (const char *at = begin; at < end; at = next_line(at, end)) count += !strchr("%#\n", *skip_blanks(at));
  return count;
}

PetscErrorCode text_head_read(const char *path, load_budget budget, text_head *out)
{
  SCOPED(reader_close) line_reader r = {0};
  TRY(file_size(path, &out->file_size));
  TRY(reader_open(path, budget, &r));
  int64_t size = 0, records = 0;
  do {
    TRY(reader_next(&r, 1 << 15));
    if (size > CHUNK)
      TRY(budget_check(budget, path, (footprint){.each = (double)(size + r.given + r.capacity)}, 1));
    RESIZE(out->bytes, size + r.given + 1);
    memcpy(out->bytes + size, r.buffer, (size_t)r.given);
    records += count_records(r.buffer, r.buffer + r.given);
    size += r.given;
    if (size > LONGEST_LINE) break;
  } while (r.given && records < (size < 1 << 20 ? 200 : 8));
  out->bytes[size] = 0;
  out->begin = out->bytes + (strncmp(out->bytes, BYTE_ORDER_MARK, 3) ? 0 : 3);
  out->end = out->bytes + size;
  out->plain = source_is_plain(r.file);
  return OK;
}

void text_head_destroy(text_head *head)
{
  free_scratch(&head->bytes);
}

VECTORISED static int64_t count_matches(const char *bytes, int64_t size, char byte)
{
  int64_t count = 0;
  for (int64_t first = 0; first < size; first += 192) { /* so few that a byte can count them */
    const int64_t end = min64(size, first + 192);
    uint8_t matches = 0;
    for (int64_t k = first; k < end; k++) matches += bytes[k] == byte;
    count += matches;
  }
  return count;
}

int64_t count_bytes(const char *begin, const char *end, char byte)
{
  return count_matches(begin, end - begin, byte);
}

int word_length(const char *at)
{
  int length = 0;
  while (length < 40 && !is_space(at[length])) length++;
  return length;
}

int64_t text_line(const text_scan *scan, const char *at)
{
  return scan->lines + count_bytes(scan->chunk, at, '\n');
}

/* The ratio of the bytes still to parse to those that have been. */
static double ahead(const text_scan *scan)
{
  return (double)scan->bytes_left / (double)max64(CHUNK, scan->bytes_done);
}

int64_t text_capacity(const text_scan *scan, int64_t count, int64_t more)
{
  const double affordable = fmax(0, budget_room(scan->budget) / fmax(1, scan->value_bytes) - 1);
  return count + more + (int64_t)((double)count * fmin(affordable, fmax(0.25, 1.1 * ahead(scan))));
}

/* The rest of a file may be unlike its start, so it is refused before it fills the budget only when a fair
 * sample says that it needs twice as much. */
static PetscErrorCode check_growth(const text_scan *scan)
{
  const double room = budget_room(scan->budget), expected = scan->value_bytes * (1 + ahead(scan));
  if (scan->value_bytes <= (expected > 2 * room ? room / 16 : room)) return OK;
  return budget_check(scan->budget, scan->path, (footprint){.split = expected * scan->processes},
                      scan->processes);
}

static PetscErrorCode parse_chunk(text_scan *scan, const char *chunk, int64_t size)
{
  scan->chunk = chunk;
  TRY(scan->parse(scan, chunk, chunk + size));
  scan->lines = text_line(scan, chunk + size);
  scan->bytes_done += size;
  scan->bytes_left = max64(0, scan->bytes_left - size);
  return check_growth(scan);
}

/* Moves an offset inside the body on to the start of a line. */
static PetscErrorCode align_to_line(line_reader *r, int64_t size, int64_t *offset)
{
  TRY(reader_seek(r, *offset - 1, size));
  for (int64_t k = 0;; k++, ++*offset) {
    if (k + 1 >= r->held) TRY(reader_fill(r, max64(4096, r->held)));
    if (k + 1 >= r->held || ends_line(r, k)) return OK;
  }
}

static PetscErrorCode scan_own_range(line_reader *r, int64_t body, int64_t size, int process, text_scan *scan)
{
  int64_t range[2];
  for (int k = 0; k < 2; k++) {
    range[k] = body + even_start(size - body, scan->processes, process + k);
    if (body < range[k] && range[k] < size) TRY(align_to_line(r, size, &range[k]));
  }
  scan->bytes_left = range[1] - range[0];
  TRY(reader_seek(r, range[0], range[1]));
  for (;;) {
    TRY(reader_next(r, CHUNK));
    if (!r->given) return OK;
    TRY(parse_chunk(scan, r->buffer, r->given));
  }
}

/* A chunk goes to the process whose share of the file on disk it starts in. */
static PetscErrorCode deal_chunks(MPI_Comm comm, line_reader *r, int64_t body, int64_t size, text_scan *scan)
{
  const int64_t share = size / scan->processes + 1;
  TRY(reader_seek(r, body, INT64_MAX));
  for (int owner = 0;; owner = (int)min64(scan->processes - 1, source_progress(r->file) / share)) {
    TRY(reader_next(r, CHUNK));
    if (!r->given) return OK;
    const double share_done = (double)max64(1, source_progress(r->file)) / (double)share;
    scan->bytes_left = r->given + (int64_t)((double)r->offset * fmax(0, 1 / share_done - 1));
    if (owner)
      TRY_MPI(MPI_Send(r->buffer, (int)r->given, MPI_CHAR, owner, TAG, comm));
    else
      TRY(parse_chunk(scan, r->buffer, r->given));
  }
}

/* Takes chunks up to the empty one, also after a refusal, since the dealer does not know of it. */
static PetscErrorCode receive_chunks(MPI_Comm comm, text_scan *scan)
{
  SCOPED(free_scratch) char *chunk = NULL;
  PetscErrorCode outcome = OK;
  for (int size = 1, capacity = 0; size;) {
    MPI_Status status;
    TRY_MPI(MPI_Probe(0, TAG, comm, &status));
    TRY_MPI(MPI_Get_count(&status, MPI_CHAR, &size));
    if (size > capacity) {
      capacity = size + CHUNK;
      RESIZE(chunk, capacity);
    }
    TRY_MPI(MPI_Recv(chunk, size, MPI_CHAR, 0, TAG, comm, MPI_STATUS_IGNORE));
    if (size && !outcome) outcome = parse_chunk(scan, chunk, size);
  }
  return outcome;
}

static PetscErrorCode scan_share(MPI_Comm comm, line_reader *r, int64_t body, int64_t size, text_scan *scan)
{
  int process;
  TRY_MPI(MPI_Comm_rank(comm, &process));
  TRY_MPI(MPI_Comm_size(comm, &scan->processes));
  if (source_is_plain(r->file) && !scan->quoted)
    return scan_own_range(r, min64(body, size), size, process, scan);
  if (process) return receive_chunks(comm, scan);
  r->quoted = scan->quoted;
  const PetscErrorCode outcome = deal_chunks(comm, r, body, size, scan);
  for (int p = 1; p < scan->processes; p++) TRY_MPI(MPI_Send(NULL, 0, MPI_CHAR, p, TAG, comm));
  return outcome;
}

PetscErrorCode text_run(MPI_Comm comm, const char *path, const text_head *head, const char *body,
                        text_scan *scan)
{
  SCOPED(reader_close) line_reader r = {0};
  TRY(agree(comm, reader_open(path, scan->budget, &r)));
  scan->path = path;
  scan->lines = scan->bytes_left = 0;
  scan->refused_line = -1;
  PetscErrorCode outcome = scan_share(comm, &r, body - head->bytes, head->file_size, scan);
  if (outcome != TIKHO_ERR_INPUT) TRY(outcome);
  /* The first process to refuse is the one that is heard, and those before it have counted all their
   * lines. */
  TRY(sum_counts(comm, scan->lines, &scan->first_line, NULL));
  scan->first_line += 1 + count_bytes(head->bytes, body, '\n');
  if (scan->refused_line >= 0)
    outcome =
        refuse("%s: line %" PRId64 ": %s", path, scan->first_line + scan->refused_line, tikho_message());
  return agree(comm, outcome);
}
