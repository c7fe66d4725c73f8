/* The bytes of a file or of a member of a zip archive, decompressed. UTF-16 comes as UTF-8. Nothing here is
 * collective. */
#pragma once

#include "parallel/status.h"

#include <zip.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf" /* in UTF-8 */

typedef struct source source;

/* Close *out after a refusal too. The path is borrowed. */
PetscErrorCode source_open(const char *path, source **out);
/* The archive is borrowed too. */
PetscErrorCode source_open_member(const char *path, zip_t *zip, const zip_stat_t *about, source **out);
void source_close(source **s);

/* Gives fewer bytes than `size` only at the end, where a checksum is compared. */
PetscErrorCode source_read(source *s, char *bytes, int64_t size, int64_t *got);
/* Unless the source is plain, this reads its way there, from the start if it lies behind. */
PetscErrorCode source_seek(source *s, int64_t offset);

/* Whether the bytes are those on disk. */
bool source_is_plain(const source *s);
/* How far it has come in the file on disk. */
int64_t source_progress(const source *s);

/* A FILE that reads and seeks through the source, and takes it over. A failed read sets errno to EBADMSG. */
PetscErrorCode source_as_file(source **s, FILE **out);

/* A name, which is UTF-8 or else Latin-1, as UTF-8. `out` has room for twice its length and a terminator. */
void decode_name(const char *name, char *out);
