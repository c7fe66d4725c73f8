/* From the encodings that tikho reads to UTF-8, through iconv. Nothing here is collective. */
#pragma once

#include "parallel/status.h"

typedef enum { UTF_8, LATIN_1, UTF_16LE, UTF_16BE, ENCODINGS } encoding;

#define BYTE_ORDER_MARK "\xef\xbb\xbf" /* in UTF-8 */

/* Bytes that are read or written from the front. */
typedef struct {
  char *at;
  size_t left;
} byte_span;

/* Converts the whole characters that fit, and moves both spans on. False if it meets an invalid one. */
bool decode(encoding source, byte_span *from, byte_span *to);

/* A name, which is UTF-8 or else Latin-1, as UTF-8. `out` has room for twice its length and a terminator. */
void decode_name(const char *name, char *out);
