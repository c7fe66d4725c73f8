/* libarchive's raw format undoes bzip2, xz and zstd. It knows gzip too, but does not compare gzip's checksum
 * and would hand out damaged numbers, so zlib reads that, and passes plain files through. */
#include "io/source.h"

#include <archive.h>
#include <errno.h>
#include <iconv.h>
#include <zlib.h>

enum { BLOCK = 1 << 16 };

typedef enum { UTF_8, LATIN_1, UTF_16LE, UTF_16BE, ENCODINGS } encoding;

/* Bytes that are read or written from the front. */
typedef struct {
  char *at;
  size_t left;
} byte_span;

struct source {
  const char *path;
  gzFile file;
  struct archive *archive; /* in place of the file */
  bool empty;              /* the archive holds no bytes */
  zip_t *zip;              /* or this, with its open member */
  zip_stat_t about;
  zip_file_t *member;
  int64_t offset; /* of the next byte to give */

  encoding encoding;
  byte_span undecoded, decoded; /* what waits in the two buffers */
  char before[BLOCK], after[BLOCK / 2 * 3];
};

/* Converts the whole characters that fit, and moves both spans on. False if it meets an invalid one. */
static bool decode(encoding given, byte_span *from, byte_span *to)
{
  static const char *const names[ENCODINGS] = {"UTF-8", "ISO-8859-1", "UTF-16LE", "UTF-16BE"};
  static iconv_t converters[ENCODINGS]; /* kept open, since every label in a table comes here */
  if (!converters[given]) converters[given] = iconv_open("UTF-8", names[given]);
  if ((intptr_t)converters[given] == -1) return false;
  return iconv(converters[given], &from->at, &from->left, &to->at, &to->left) != (size_t)-1 ||
         errno != EILSEQ;
}

void decode_name(const char *name, char *out)
{
  const size_t length = strlen(name);
  for (encoding given = UTF_8; given <= LATIN_1; given++) {
    byte_span from = {(char *)name, length}, to = {out, 2 * length};
    decode(given, &from, &to);
    *to.at = 0;
    if (!from.left) return;
  }
}

static bool is_utf16(const source *s)
{
  return s->encoding != UTF_8;
}

static PetscErrorCode refuse_damage(const source *s)
{
  const char *detail = s->archive ? archive_error_string(s->archive) : NULL;
  return refuse("%s: the compressed data is truncated or damaged%s%s", s->path,
                detail ? ", or cannot be decompressed here: " : "", detail ? detail : "");
}

static PetscErrorCode decompress(source *s, char *bytes, int64_t size, int64_t *got)
{
  if (s->zip || s->archive) {
    *got = s->zip     ? zip_fread(s->member, bytes, (zip_uint64_t)size)
           : s->empty ? 0
                      : archive_read_data(s->archive, bytes, (size_t)size);
    return *got < 0 ? refuse_damage(s) : OK;
  }
  *got = (int64_t)gzfread(bytes, 1, (size_t)size, s->file);
  int error;
  gzerror(s->file, &error);
  if (error == Z_ERRNO) return refuse("%s: %s", s->path, strerror(errno));
  return error ? refuse_damage(s) : OK;
}

static void stop(source *s)
{
  if (s->file) gzclose(s->file);
  archive_read_free(s->archive);
  if (s->member) zip_fclose(s->member);
  s->file = NULL;
  s->archive = NULL;
  s->member = NULL;
}

/* Opens the file at its first byte. */
static PetscErrorCode start(source *s)
{
  stop(s);
  s->offset = 0;
  s->undecoded.left = s->decoded.left = 0;
  if (s->zip) {
    s->member = zip_fopen_index(s->zip, s->about.index, 0);
    return s->member ? OK : refuse_damage(s);
  }
  s->file = gzopen(s->path, "rb");
  if (!s->file) return refuse("%s: %s", s->path, strerror(errno));
  if (!gzdirect(s->file)) return OK;

  s->archive = archive_read_new();
  ENSURE(s->archive, "out of memory");
  archive_read_support_filter_bzip2(s->archive);
  archive_read_support_filter_xz(s->archive);
  archive_read_support_filter_zstd(s->archive);
  archive_read_support_format_raw(s->archive);
  archive_read_support_format_empty(s->archive);
  if (archive_read_open_filename(s->archive, s->path, BLOCK)) return refuse_damage(s);
  if (archive_filter_code(s->archive, 0) == ARCHIVE_FILTER_NONE) {
    archive_read_free(s->archive);
    s->archive = NULL;
    return OK;
  }
  struct archive_entry *entry;
  const int status = archive_read_next_header(s->archive, &entry);
  s->empty = status == ARCHIVE_EOF;
  return status < ARCHIVE_OK ? refuse_damage(s) : OK;
}

PetscErrorCode source_open(const char *path, source **out)
{
  NEW(*out, 1);
  source *s = *out;
  s->path = path;
  TRY(start(s));
  int64_t got;
  TRY(decompress(s, s->before, 2, &got));
  s->encoding = !memcmp(s->before, "\xff\xfe", 2)   ? UTF_16LE
                : !memcmp(s->before, "\xfe\xff", 2) ? UTF_16BE
                                                    : UTF_8;
  *(is_utf16(s) ? &s->undecoded : &s->decoded) = (byte_span){s->before, (size_t)got};
  return OK;
}

PetscErrorCode source_open_member(const char *path, zip_t *zip, const zip_stat_t *about, source **out)
{
  NEW(*out, 1);
  (*out)->path = path;
  (*out)->zip = zip;
  (*out)->about = *about;
  return start(*out);
}

void source_close(source **s)
{
  if (*s) stop(*s);
  free_scratch(s);
}

/* Leaves s->decoded empty at the end. */
static PetscErrorCode decode_block(source *s)
{
  const size_t held = s->undecoded.left;
  int64_t got;
  if (held) memmove(s->before, s->undecoded.at, held);
  TRY(decompress(s, s->before + held, (int64_t)(sizeof s->before - held), &got));
  s->undecoded = (byte_span){s->before, held + (size_t)got};
  byte_span room = {s->after, sizeof s->after};
  const bool valid = decode(s->encoding, &s->undecoded, &room);
  s->decoded = (byte_span){s->after, sizeof s->after - room.left};
  if (valid && (s->decoded.left || !s->undecoded.left)) return OK;
  return refuse("%s: starts as UTF-16 text, but is truncated or does not go on so", s->path);
}

PetscErrorCode source_read(source *s, char *bytes, int64_t size, int64_t *got)
{
  *got = 0;
  for (int64_t piece = 1; piece && *got < size; *got += piece, s->offset += piece) {
    if (!s->decoded.left && is_utf16(s)) TRY(decode_block(s));
    piece = min64(size - *got, (int64_t)s->decoded.left);
    if (piece) {
      memcpy(bytes + *got, s->decoded.at, (size_t)piece);
      s->decoded.at += piece, s->decoded.left -= (size_t)piece;
    } else if (!is_utf16(s)) {
      TRY(decompress(s, bytes + *got, size - *got, &piece));
    }
  }
  return OK;
}

PetscErrorCode source_seek(source *s, int64_t offset)
{
  if (source_is_plain(s)) {
    s->offset = offset, s->decoded.left = 0;
    return gzseek(s->file, offset, SEEK_SET) < 0 ? refuse("%s: cannot be read", s->path) : OK;
  }
  if (s->zip && s->about.comp_method == ZIP_CM_STORE && offset != s->offset &&
      !zip_fseek(s->member, offset, SEEK_SET))
    s->offset = offset;
  if (offset < s->offset) TRY(start(s));
  for (int64_t got = 1; got && s->offset < offset;) {
    char passed[BLOCK];
    TRY(source_read(s, passed, min64(BLOCK, offset - s->offset), &got));
  }
  return OK;
}

bool source_is_plain(const source *s)
{
  return !s->zip && !s->archive && gzdirect(s->file) && !is_utf16(s);
}

int64_t source_progress(const source *s)
{
  return s->archive ? archive_filter_bytes(s->archive, -1) : gzoffset(s->file);
}

static ssize_t file_read(void *cookie, char *bytes, size_t size)
{
  int64_t got;
  if (!source_read(cookie, bytes, (int64_t)size, &got)) return got;
  errno = EBADMSG;
  return -1;
}

static int file_seek(void *cookie, off64_t *offset, int origin)
{
  source *s = cookie;
  if (origin == SEEK_CUR) *offset += s->offset;
  if (!source_seek(s, *offset)) return 0;
  errno = EBADMSG;
  return -1;
}

static int file_release(void *cookie)
{
  source_close(&(source *){cookie});
  return 0;
}

PetscErrorCode source_as_file(source **s, FILE **out)
{
  *out = fopencookie(*s, "rb", (cookie_io_functions_t){file_read, NULL, file_seek, file_release});
  ENSURE(*out, "out of memory");
  *s = NULL;
  return OK;
}
