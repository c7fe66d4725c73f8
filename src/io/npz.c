/* NumPy's .npz: a zip archive of named .npy arrays, which may together be one of SciPy's sparse matrices. */
#include "io/binary.h"
#include "io/source.h"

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
  s->owner = zip_open(path, ZIP_RDONLY, NULL);
  if (!s->owner) return refuse("%s: the archive is truncated, damaged or unreadable", path);
  s->release = release_archive;
  return OK;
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
  SCOPED(source_close) source *member = NULL;
  TRY(source_open_member(path, archive, &about, &member));
  return source_as_file(&member, &a->file);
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

static PetscErrorCode list(const char *path, catalogue *out)
{
  SCOPED(stored_close) stored s = {0};
  TRY(open_archive(path, &s));
  const zip_int64_t count = is_sparse(s.owner) ? 0 : zip_get_num_entries(s.owner, 0);
  for (zip_int64_t k = 0; k < count; k++) {
    const char *name = zip_get_name(s.owner, (zip_uint64_t)k, 0), *dot = name ? strrchr(name, '.') : NULL;
    if (dot && !strcmp(dot, ".npy")) TRY(append_text(&out->names, "%.*s\n", (int)(dot - name), name));
  }
  return OK;
}

const file_format npz_format = {.name = "npz",
                                .summary = "NumPy archive, or SciPy sparse matrix",
                                .recognise = recognise,
                                .list = list,
                                .open = open_variable};
