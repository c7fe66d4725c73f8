/* HDF5 files, netCDF-4, and MATLAB v7.3, which is HDF5 behind a preamble: its axes are reversed, and its
 * structs are groups. Each process opens the file by itself. */
#include "io/hdf5_objects.h"
#include "io/output.h"

#include <errno.h>
#include <sys/file.h>

/* A user block moves the signature to 512, 1024, 2048, ... bytes. */
static bool recognise(const file_start *start)
{
  static const char signature[8] = {'\x89', 'H', 'D', 'F', '\r', '\n', '\x1a', '\n'};
  if (!memcmp(start->bytes, signature, sizeof signature)) return true;
  SCOPED(file_close) FILE *file = start->plain ? fopen(start->path, "rb") : NULL;
  char bytes[sizeof signature];
  for (int64_t offset = 512; file && !fseeko(file, offset, SEEK_SET) && fread(bytes, sizeof bytes, 1, file);
       offset *= 2)
    if (!memcmp(bytes, signature, sizeof signature)) return true;
  return false;
}

#ifdef TIKHO_HAVE_HDF5

typedef enum { LOCKABLE, LOCKED_BY_WRITER, NO_LOCKS } lock_state;

/* HDF5 takes this lock as it opens a file, and does not say that the lock was why it failed. */
static lock_state try_lock(const char *path)
{
  SCOPED(file_close) FILE *file = fopen(path, "rbe");
  if (!file || flock(fileno(file), LOCK_SH | LOCK_NB) == 0) return LOCKABLE;
  return errno == EWOULDBLOCK ? LOCKED_BY_WRITER : NO_LOCKS;
}

/* Goes without locks where the file system has none. The variable also reaches older releases of HDF5 and
 * the sources of a virtual dataset, but only if HDF5 has yet to start. So this is the first call to it. */
static hid_t file_access(lock_state locks)
{
  if (locks == NO_LOCKS) setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
  H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
#if H5_VERSION_GE(1, 12, 1) || (H5_VERS_MINOR == 10 && H5_VERS_RELEASE >= 7)
  if (locks == NO_LOCKS) H5Pset_file_locking(access, false, true);
#endif
  return access;
}

static PetscErrorCode open_file(const char *path, hid_t *file, bool *matlab)
{
  SCOPED(array_close) raw_array a = {0};
  int64_t size;
  char start[6];
  TRY(binary_open_file(path, NULL, &a, &size));
  *matlab = fread(start, sizeof start, 1, a.file) && !memcmp(start, "MATLAB", sizeof start);
  const lock_state locks = try_lock(path);
  HANDLE access = file_access(locks);
  H5Pset_cache(access, 0, CHUNK_SLOTS, CHUNK_CACHE, 1);
  *file = H5Fopen(path, H5F_ACC_RDONLY, access);
  if (*file < 0 && locks == LOCKED_BY_WRITER)
    return refuse("%s: a program has it open for writing; close it there, and run again", path);
  return *file < 0 ? refuse("%s: HDF5 cannot open it: it is truncated, damaged, or still being written", path)
                   : OK;
}

static bool is_matlab_object(hid_t object)
{
  return hdf5_has_attribute(object, "MATLAB_object_decode");
}

/* AnnData's labels, and its numbers with a mask. */
static bool is_anndata_column(hid_t object)
{
  const attribute kind = hdf5_attribute(object, "encoding-type");
  return !strcmp(kind.text, "categorical") || !strncmp(kind.text, "nullable-", strlen("nullable-"));
}

/* Octave keeps each variable as a group, with its axes reversed. */
static bool is_octave(hid_t object)
{
  return hdf5_has_attribute(object, "OCTAVE_NEW_FORMAT");
}

/* Whether it is a group whose members mean nothing by themselves. */
static bool is_one_variable(hid_t object)
{
  return hdf5_is_sparse(object) || is_matlab_object(object) || is_anndata_column(object);
}

/* Whether a group on the way to the name passes the test. */
static bool lies_in(hid_t file, const char *name, bool (*test)(hid_t))
{
  for (const char *slash = name; *slash && (slash = strchr(slash + 1, '/'));) {
    char outer[PATH_MAX];
    snprintf(outer, sizeof outer, "%.*s", (int)(slash - name), name);
    HANDLE group = H5Oopen(file, outer, H5P_DEFAULT);
    if (test(group)) return true;
  }
  return false;
}

static PetscErrorCode open_variable(const char *path, const char *variable, stored *out)
{
  HANDLE file = 0; /* stays open for as long as a dataset does */
  bool matlab;
  TRY(open_file(path, &file, &matlab));
  if (!variable) return refuse("%s: holds no arrays", path);
  const char *place = out->values.place;
  SCOPED(free_scratch) char *name = NULL;
  TRY(append_text(&name, "%s", variable));
  for (char *dot = name; matlab && (dot = strchr(dot, '.'));) *dot = '/';
  HANDLE object = H5Oopen(file, name, H5P_DEFAULT);
  if (is_octave(object) || lies_in(file, name, is_octave)) return refuse("%s: %s", path, OCTAVE_ADVICE);
  out->object = is_matlab_object(object) || lies_in(file, name, is_matlab_object);
  if (out->object) return refuse("%s: %s", place, MATLAB_OBJECT_ADVICE);
  if (object < 0) return refuse_variable(path, variable);
  if (is_anndata_column(object))
    return refuse("%s: holds AnnData's labels or masked numbers; save it as a plain array", place);
  if (hdf5_is_sparse(object)) return hdf5_open_sparse(object, out);
  out->coordinate = !strcmp(hdf5_attribute(object, "CLASS").text, "DIMENSION_SCALE");
  return hdf5_open_dataset(file, name, matlab, out, &out->values);
}

/* netCDF-4 keeps a dimension without coordinates as a dataset that was never written. */
static bool is_bare_dimension(hid_t object)
{
  return strstr(hdf5_attribute(object, "NAME").text, "netCDF dimension but not a netCDF variable");
}

typedef struct {
  catalogue *found;
  bool matlab, octave;
} listing;

static herr_t list_link(hid_t file, const char *name, const H5L_info_t *link, void *context)
{
  listing *l = context;
  if (link->type != H5L_TYPE_HARD || (l->matlab && *name == '#')) return 0;
  HANDLE object = H5Oopen(file, name, H5P_DEFAULT);
  l->octave = l->octave || is_octave(object);
  if (H5Iget_type(object) == H5I_DATASET ? is_bare_dimension(object) : !is_one_variable(object)) return 0;
  if (lies_in(file, name, is_one_variable)) return 0;
  char shown[1024];
  snprintf(shown, sizeof shown, "%s%s", l->matlab ? "" : "/", name);
  for (char *slash; l->matlab && (slash = strchr(shown, '/'));) *slash = '.';
  if (append_text(&l->found->names, "%s\n", shown)) return -1;
  return catalogue_add_coordinates(l->found, hdf5_attribute_at, &object) ? -1 : 0;
}

static PetscErrorCode list(const char *path, catalogue *out)
{
  HANDLE file = 0;
  listing l = {.found = out};
  TRY(open_file(path, &file, &l.matlab));
  if (hdf5_is_sparse(file)) return append_text(&out->names, "/\n");
  if (H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, list_link, &l) < 0)
    return refuse("%s: its groups are damaged", path);
  return l.octave ? refuse("%s: %s", path, OCTAVE_ADVICE) : OK;
}

bool hdf5_create(const char *path, const char *name, int axes, const int64_t shape[2], int64_t *offset)
{
  HANDLE access = file_access(try_lock(path));
  HANDLE space = H5Screate_simple(axes, (hsize_t[]){(hsize_t)shape[0], (hsize_t)shape[1]}, NULL);
  HANDLE creation = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
  H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
  HANDLE file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
  HANDLE set = H5Dcreate2(file, name, H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, creation, H5P_DEFAULT);
  if (set < 0 || H5Fflush(file, H5F_SCOPE_LOCAL) < 0) return false;
  *offset = shape[0] && shape[1] ? (int64_t)H5Dget_offset(set) : 0;
  return true;
}
#endif

const file_format hdf5_format = {.name = "hdf5",
                                 .summary = "HDF5, netCDF-4, or MATLAB v7.3",
                                 .recognise = recognise,
                                 .library = "the HDF5 library",
#ifdef TIKHO_HAVE_HDF5
                                 .list = list,
                                 .open = open_variable
#endif
};
