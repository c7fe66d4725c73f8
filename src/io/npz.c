/* NumPy's .npz: a zip archive of named .npy arrays, which may together be one of SciPy's sparse matrices. */
#include "io/binary.h"

#include <errno.h>
#include <zip.h>

static bool recognise(const file_start *start)
{
  return !memcmp(start->bytes, "PK\3\4", 4) || !memcmp(start->bytes, "PK\5\6", 4);
}

static void release_archive(void *archive)
{
  zip_discard(archive);
}

static PetscErrorCode open_archive(const char *path, stored *s)
{
  int code;
  s->owner = zip_open(path, ZIP_RDONLY, &code);
  if (s->owner) {
    s->release = release_archive;
    return OK;
  }
  SCOPED(zip_error_fini) zip_error_t error;
  zip_error_init_with_code(&error, code);
  return refuse("%s: %s", path,
                code == ZIP_ER_NOZIP ? "the archive is truncated or damaged" : zip_error_strerror(&error));
}

/* A member of the archive as a FILE. A compressed one reaches a position by reading up to it. */
typedef struct {
  zip_t *archive;
  zip_stat_t about;
  zip_file_t *file;
  int64_t position, wanted;
} member;

static bool member_catch_up(member *m)
{
  if (m->file && m->wanted == m->position) return true;
  const bool seekable = m->about.comp_method == ZIP_CM_STORE;
  if (!m->file || (m->wanted < m->position && !seekable)) {
    if (m->file) zip_fclose(m->file);
    m->file = zip_fopen_index(m->archive, m->about.index, 0);
    m->position = 0;
    if (!m->file) return false;
  }
  if (seekable && m->wanted != m->position && !zip_fseek(m->file, m->wanted, SEEK_SET))
    m->position = m->wanted;
  for (zip_int64_t got = 1; m->position < m->wanted && got > 0; m->position += max64(0, got)) {
    char passed[1 << 15];
    got = zip_fread(m->file, passed, (zip_uint64_t)min64(sizeof passed, m->wanted - m->position));
  }
  return m->position == m->wanted;
}

static ssize_t member_read(void *cookie, char *bytes, size_t size)
{
  member *m = cookie;
  zip_int64_t got = member_catch_up(m) ? zip_fread(m->file, bytes, size) : -1;
  if (got > 0) m->wanted = m->position += got;
  char past; /* libzip compares the checksum only when it is asked for more than there is */
  if (got > 0 && (zip_uint64_t)m->position == m->about.size && zip_fread(m->file, &past, 1)) got = -1;
  if (got < 0) errno = EBADMSG;
  return got;
}

static int member_seek(void *cookie, off64_t *offset, int origin)
{
  member *m = cookie;
  *offset = m->wanted = *offset + (origin == SEEK_CUR ? m->wanted : 0);
  return 0;
}

static int member_close(void *cookie)
{
  member *m = cookie;
  if (m->file) zip_fclose(m->file);
  free_scratch(&m);
  return 0;
}

static bool find_member(zip_t *archive, const char *name, zip_stat_t *about)
{
  char file[1024];
  snprintf(file, sizeof file, "%s.npy", name);
  return !zip_stat(archive, file, 0, about);
}

static PetscErrorCode open_member(zip_t *archive, const char *path, const char *name, raw_array *a,
                                  int64_t *size)
{
  zip_stat_t about;
  TRY(file_size(path, size));
  if (!find_member(archive, name, &about)) return refuse_variable(path, name);
  binary_name_place(path, name, a);
  a->compressed = about.comp_method != ZIP_CM_STORE;
  if (about.size / (a->compressed ? 1032 : 1) > (zip_uint64_t)*size) /* deflate's best ratio */
    return refuse("%s: the archive promises more than it can hold", a->place);
  *size = (int64_t)about.size;
  member *m;
  NEW(m, 1);
  *m = (member){.archive = archive, .about = about};
  a->file = fopencookie(m, "rb", (cookie_io_functions_t){member_read, NULL, member_seek, member_close});
  ENSURE(a->file, "out of memory");
  return OK;
}

static PetscErrorCode open_array(zip_t *archive, const char *path, const char *name, raw_array *a)
{
  int64_t size;
  TRY(open_member(archive, path, name, a, &size));
  return npy_open(a, size);
}

static bool is_sparse(zip_t *archive)
{
  zip_stat_t about;
  return find_member(archive, "format", &about) && find_member(archive, "shape", &about) &&
         find_member(archive, "data", &about);
}

/* The three letters that end format.npy, as bytes or as UCS-4. */
static PetscErrorCode read_format(zip_t *archive, const char *path, char letters[4])
{
  SCOPED(array_close) raw_array a = {0};
  int64_t size;
  TRY(open_member(archive, path, "format", &a, &size));
  char bytes[512];
  int missing = 3;
  for (size_t k = fread(bytes, 1, sizeof bytes, a.file); k && missing; k--)
    if (bytes[k - 1]) letters[--missing] = bytes[k - 1];
  return OK;
}

static PetscErrorCode read_shape(zip_t *archive, const char *path, stored *s)
{
  SCOPED(array_close) raw_array a = {0};
  int64_t shape[2];
  TRY(open_array(archive, path, "shape", &a));
  if (a.m != 2) return refuse("%s: the sparse array does not have two axes", path);
  TRY(array_read_integers(&a, 0, 2, 0, INT64_C(1) << 53, shape));
  s->m = shape[0], s->n = shape[1];
  return OK;
}

/* Newer SciPy may keep rows and columns as the two rows of one array. */
static PetscErrorCode open_coords(zip_t *archive, const char *path, int64_t which, raw_array *a)
{
  TRY(open_array(archive, path, "coords", a));
  if (a->axes != 2 || a->m != 2 || a->fortran) return refuse("%s: is not two rows of indices", a->place);
  a->offset += which * a->n * a->type.size;
  a->axes = 1, a->shape[0] = a->n;
  return array_measure(a);
}

static PetscErrorCode open_sparse(zip_t *archive, const char *path, stored *s)
{
  static const struct {
    const char *letters, *major, *minor;
    arrangement arrangement;
  } kinds[] = {{"csr", "indptr", "indices", STORED_ROWS},
               {"csc", "indptr", "indices", STORED_COLUMNS},
               {"bsr", "indptr", "indices", STORED_BLOCK_ROWS},
               {"coo", "row", "col", STORED_COORDINATES},
               {"dia", "offsets", NULL, STORED_DIAGONALS}};
  char letters[4] = "???";
  TRY(read_format(archive, path, letters));
  int k = 0;
  while (k < LENGTH(kinds) && strcmp(letters, kinds[k].letters) != 0) k++;
  if (k == LENGTH(kinds)) return refuse("%s: '%s' is not one of SciPy's sparse formats", path, letters);
  s->arrangement = kinds[k].arrangement;
  TRY(read_shape(archive, path, s));
  TRY(open_array(archive, path, "data", &s->values));
  binary_name_place(path, NULL, &s->values);
  zip_stat_t about;
  if (find_member(archive, "coords", &about)) {
    TRY(open_coords(archive, path, 0, &s->major));
    return open_coords(archive, path, 1, &s->minor);
  }
  TRY(open_array(archive, path, kinds[k].major, &s->major));
  return kinds[k].minor ? open_array(archive, path, kinds[k].minor, &s->minor) : OK;
}

static PetscErrorCode open_variable(const char *path, const char *variable, stored *out)
{
  TRY(open_archive(path, out));
  if (variable) return open_array(out->owner, path, variable, &out->values);
  if (is_sparse(out->owner)) return open_sparse(out->owner, path, out);
  if (zip_name_locate(out->owner, "xl/workbook.xml", 0) >= 0)
    return refuse("%s: is an Excel workbook; save the sheet as CSV", path);
  return refuse("%s: is a zip archive without NumPy arrays", path);
}

static PetscErrorCode list(const char *path, char **names)
{
  SCOPED(stored_close) stored s = {0};
  TRY(open_archive(path, &s));
  const zip_int64_t count = is_sparse(s.owner) ? 0 : zip_get_num_entries(s.owner, 0);
  for (zip_int64_t k = 0; k < count; k++) {
    const char *name = zip_get_name(s.owner, (zip_uint64_t)k, 0), *dot = name ? strrchr(name, '.') : NULL;
    if (dot && !strcmp(dot, ".npy")) TRY(append_text(names, "%.*s\n", (int)(dot - name), name));
  }
  return OK;
}

const file_format npz_format = {.name = "npz",
                                .summary = "NumPy archive, or SciPy sparse matrix",
                                .recognise = recognise,
                                .list = list,
                                .open = open_variable};
