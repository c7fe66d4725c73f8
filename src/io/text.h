/* Text files, plain or compressed, dealt out to the processes in whole lines. */
#pragma once

#include "io/format.h"
#include "io/number.h"

#include <endian.h>

/* In all text that is handed out, every line ends in \n alone and bytes keep their places in the source. */

/* The first lines of a file: some hundreds that are not comments, or a few very long ones, or all. */
typedef struct {
  char *bytes;
  const char *begin, *end; /* begin is past any byte-order mark */
  int64_t file_size;
  bool plain; /* as its source is */
} text_head;

/* Not collective. */
PetscErrorCode text_head_read(const char *path, load_budget budget, text_head *out);
void text_head_destroy(text_head *head);

/* A pass over the rest of a file. One struct may serve several files in turn. */
typedef struct text_scan text_scan;
struct text_scan {
  PetscErrorCode (*parse)(text_scan *scan, const char *begin, const char *end);
  void *context;
  bool quoted; /* a line end between double quotes does not end a record, so one process must read all */

  /* The budget is checked after each chunk. `parse` keeps its `used` up to date with all but the values,
   * which grow in proportion to the text. */
  load_budget budget;
  double value_bytes;

  int64_t first_line; /* out: the number in the file of this process's first line */

  const char *path, *chunk;
  int processes;
  int64_t lines, refused_line; /* counted from first_line */
  int64_t bytes_done, bytes_left;
};

/* Hands this process's share of the lines, from `body` in the head on, to scan->parse a chunk at a time. */
PetscErrorCode text_run(MPI_Comm comm, const char *path, const text_head *head, const char *body,
                        text_scan *scan);

/* For scan->parse: the line that `at` is on, counted from first_line. */
int64_t text_line(const text_scan *scan, const char *at);
/* For scan->parse: refuses, and has text_run name the file and the line. */
#define refuse_at(scan, at, ...) ((scan)->refused_line = text_line(scan, at), refuse(__VA_ARGS__))
/* For scan->parse: a new capacity for an array that holds `count` and needs room for `more`, which should
 * last for the rest of the share, or as far as the budget does. */
int64_t text_capacity(const text_scan *scan, int64_t count, int64_t more);

int64_t count_bytes(const char *begin, const char *end, char byte);

/* The arguments for '%.*s' that show the word at `at`, cut short. */
#define WORD(at) word_length(at), (at)
int word_length(const char *at);

static inline bool is_blank(char c)
{
  return c == ' ' || c == '\t';
}

static inline bool is_space(char c)
{
  return is_blank(c) || c == '\n';
}

static inline bool is_digit(char c)
{
  return c >= '0' && c <= '9';
}

static inline const char *skip_blanks(const char *at)
{
  while (is_blank(*at)) at++;
  return at;
}

static inline const char *next_line(const char *at, const char *end)
{
  return (const char *)memchr(at, '\n', (size_t)(end - at)) + 1;
}

/* Reads up to 18 digits, and returns their end. */
static inline const char *parse_digits(const char *at, int64_t *value)
{
  int64_t sum = 0;
  int length = 0;
  for (; length < 18 && is_digit(at[length]); length++) sum = 10 * sum + (at[length] - '0');
  *value = sum;
  return at + length;
}

/* The same, for up to 7 digits at once: finds the first byte that is no digit, then joins the digits in
 * pairs, fours and eights. May look at any byte before `end`. */
static inline const char *parse_short_digits(const char *at, const char *end, int64_t *value)
{
  if (end - at < 8) return parse_digits(at, value);
  const uint64_t each = 0x0101010101010101;
  uint64_t word;
  memcpy(&word, at, sizeof word);
  word = le64toh(word) ^ '0' * each;
  const uint64_t others = ((word + 0x76 * each) | word) & 0x80 * each;
  const int length = others ? __builtin_ctzll(others) / 8 : 0;
  if (!length) return parse_digits(at, value);
  word <<= 64 - 8 * length;
  word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
  word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
  *value = (int64_t)((word * 10000 + (word >> 32)) & 0xffffffff);
  return at + length;
}

static inline bool is_allowed(double value, bool allow_infinite)
{
  return isfinite(value) || (allow_infinite && !isnan(value));
}
