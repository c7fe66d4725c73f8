/* HDF5 datasets, and MATLAB v7.3, which is HDF5 behind a preamble: its axes are reversed, its structs are
 * groups, and a sparse matrix is a group of compressed columns. Each process opens the file by itself. */
#include "io/binary.h"
#include "io/writer.h"

static bool recognise(const file_start *start)
{
  for (int offset = 0; offset <= 2048; offset = offset ? 2 * offset : 512)
    if (!memcmp(start->bytes + offset, "\x89HDF\r\n\x1a\n", 8)) return true;
  return false;
}

#ifdef TIKHO_HAVE_HDF5
#include <hdf5.h>

static void drop(hid_t *id)
{
  if (*id > 0) H5Idec_ref(*id);
}

#define HANDLE SCOPED(drop) hid_t

static PetscErrorCode open_file(const char *path, hid_t *file, bool *matlab)
{
  SCOPED(array_close) raw_array a = {0};
  int64_t size;
  char start[6];
  TRY(binary_open_file(path, NULL, &a, &size));
  *matlab = fread(start, sizeof start, 1, a.file) && !memcmp(start, "MATLAB", sizeof start);
  H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
  HANDLE access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_cache(access, 0, 10007, 1 << 25, 1); /* keeps a row of compressed chunks between panels */
  *file = H5Fopen(path, H5F_ACC_RDONLY, access);
  return *file < 0 ? refuse("%s: HDF5 cannot open it: it is truncated, damaged, or still being written", path)
                   : OK;
}

static bool has_attribute(hid_t object, const char *name)
{
  return H5Aexists(object, name) > 0;
}

static bool is_matlab_text(hid_t object)
{
  if (!has_attribute(object, "MATLAB_class")) return false;
  HANDLE attribute = H5Aopen(object, "MATLAB_class", H5P_DEFAULT);
  HANDLE type = H5Aget_type(attribute);
  char class[16] = {0};
  if (H5Aget_storage_size(attribute) >= sizeof class || H5Tis_variable_str(type)) return false;
  return H5Aread(attribute, type, class) >= 0 && !strcmp(class, "char");
}

static PetscErrorCode read_slab(raw_array *a, int64_t first, int64_t count, double *values)
{
  hsize_t start[MAX_AXES] = {0}, extent[MAX_AXES];
  HANDLE space = H5Dget_space(a->offset);
  const int axes = H5Sget_simple_extent_dims(space, extent, NULL);
  if (axes > 0) {
    /* A MATLAB column is stored as one row, and is not marked as Fortran's. */
    const int axis = a->fortran || extent[0] != (hsize_t)a->m ? axes - 1 : 0;
    start[axis] = (hsize_t)first, extent[axis] = (hsize_t)count;
    H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, extent, NULL);
  }
  HANDLE memory = axes > 0 ? H5Screate_simple(axes, extent, NULL) : H5Screate(H5S_SCALAR);
  if (H5Dread(a->offset, H5T_NATIVE_DOUBLE, memory, space, H5P_DEFAULT, values) >= 0) return OK;
  return refuse("%s: HDF5 cannot read it: it is damaged, or needs a filter that is not installed", a->place);
}

static void close_dataset(raw_array *a)
{
  H5Dclose(a->offset);
}

static PetscErrorCode read_type(hid_t set, raw_array *a)
{
  HANDLE type = H5Dget_type(set);
  const H5T_class_t class = H5Tget_class(type);
  if ((class == H5T_COMPOUND && H5Tget_nmembers(type) == 2) || has_attribute(set, "complex"))
    return refuse("%s: complex values are not supported", a->place);
  if (class == H5T_STRING || is_matlab_text(set)) return refuse("%s: holds text, not real numbers", a->place);
  if ((class != H5T_FLOAT && class != H5T_INTEGER && class != H5T_ENUM) ||
      has_attribute(set, "MATLAB_object_decode"))
    return refuse("%s: does not hold real numbers", a->place);
  a->type = (element){class == H5T_FLOAT                  ? 'f'
                      : H5Tget_sign(type) == H5T_SGN_NONE ? 'u'
                                                          : 'i',
                      (int)H5Tget_size(type), false};
  return OK;
}

static PetscErrorCode open_dataset(hid_t parent, const char *name, bool matlab, raw_array *a)
{
  const hid_t set = H5Dopen2(parent, name, H5P_DEFAULT);
  if (set < 0) return refuse("%s: is a group, not an array; tikho info lists the arrays", a->place);
  a->offset = set, a->read = read_slab, a->close = close_dataset;
  TRY(read_type(set, a));
  hsize_t extent[H5S_MAX_RANK];
  HANDLE space = H5Dget_space(set);
  HANDLE creation = H5Dget_create_plist(set);
  a->axes = H5Sget_simple_extent_dims(space, extent, NULL);
  if (a->axes < 0) return refuse("%s: its shape is damaged", a->place);
  for (int k = 0; k < a->axes; k++) a->shape[k] = (int64_t)extent[matlab ? a->axes - 1 - k : k];
  if (has_attribute(set, "MATLAB_empty") || H5Sget_simple_extent_type(space) == H5S_NULL)
    a->axes = 1, a->shape[0] = 0;
  a->fortran = matlab;
  a->compressed = H5Pget_nfilters(creation) > 0;
  return array_measure(a);
}

static PetscErrorCode open_sparse(hid_t group, stored *s)
{
  HANDLE attribute = H5Aopen(group, "MATLAB_sparse", H5P_DEFAULT);
  HANDLE space = H5Aget_space(attribute);
  if (H5Sget_simple_extent_npoints(space) != 1 || H5Aread(attribute, H5T_NATIVE_INT64, &s->m) < 0 || s->m < 0)
    return refuse("%s: its number of rows is damaged", s->values.place);
  s->arrangement = STORED_COLUMNS;
  s->values.type = (element){'f', sizeof(double), false}, s->values.n = 1;
  s->major = s->minor = s->values;
  TRY(open_dataset(group, "jc", false, &s->major));
  s->n = max64(0, s->major.m - 1);
  if (H5Lexists(group, "data", H5P_DEFAULT) <= 0) return OK; /* all zero */
  TRY(open_dataset(group, "ir", false, &s->minor));
  return open_dataset(group, "data", false, &s->values);
}

static PetscErrorCode open_variable(const char *path, const char *variable, stored *out)
{
  HANDLE file = 0; /* stays open for as long as a dataset does */
  bool matlab;
  TRY(open_file(path, &file, &matlab));
  if (!variable) return refuse("%s: holds no arrays", path);
  binary_name_place(path, variable, &out->values);
  SCOPED(free_scratch) char *name = NULL;
  TRY(append_text(&name, "%s", variable));
  for (char *dot = name; matlab && (dot = strchr(dot, '.'));) *dot = '/';
  HANDLE object = H5Oopen(file, name, H5P_DEFAULT);
  if (object < 0) return refuse_variable(path, variable);
  return has_attribute(object, "MATLAB_sparse") ? open_sparse(object, out)
                                                : open_dataset(file, name, matlab, &out->values);
}

typedef struct {
  char **names;
  bool matlab;
} listing;

static herr_t list_link(hid_t file, const char *name, const H5L_info_t *link, void *context)
{
  const listing *l = context;
  if (link->type != H5L_TYPE_HARD || (l->matlab && *name == '#')) return 0;
  HANDLE object = H5Oopen(file, name, H5P_DEFAULT);
  if (H5Iget_type(object) != H5I_DATASET && !has_attribute(object, "MATLAB_sparse")) return 0;
  char shown[1024];
  snprintf(shown, sizeof shown, "%s%s", l->matlab ? "" : "/", name);
  char *slash = strrchr(shown, '/');
  if (l->matlab && slash) {
    *slash = 0;
    if (H5Aexists_by_name(file, shown, "MATLAB_sparse", H5P_DEFAULT) > 0) return 0;
    for (*slash = '/'; (slash = strchr(shown, '/'));) *slash = '.';
  }
  return append_text(l->names, "%s\n", shown) ? -1 : 0;
}

static PetscErrorCode list(const char *path, char **names)
{
  HANDLE file = 0;
  listing l = {.names = names};
  TRY(open_file(path, &file, &l.matlab));
  return H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, list_link, &l) < 0
             ? refuse("%s: its groups are damaged", path)
             : OK;
}

PetscErrorCode hdf5_create(const char *path, const char *name, int axes, const int64_t shape[2],
                           int64_t *offset)
{
  H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
  HANDLE space = H5Screate_simple(axes, (hsize_t[]){(hsize_t)shape[0], (hsize_t)shape[1]}, NULL);
  HANDLE creation = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
  H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
  HANDLE file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  HANDLE set = H5Dcreate2(file, name, H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, creation, H5P_DEFAULT);
  if (set < 0 || H5Fflush(file, H5F_SCOPE_LOCAL) < 0) return refuse("%s: HDF5 cannot write it", path);
  *offset = shape[0] && shape[1] ? (int64_t)H5Dget_offset(set) : 0;
  return OK;
}
#endif

const file_format hdf5_format = {.name = "hdf5",
                                 .summary = "HDF5, or MATLAB v7.3",
                                 .recognise = recognise,
                                 .library = "the HDF5 library",
#ifdef TIKHO_HAVE_HDF5
                                 .read = binary_read,
                                 .describe = binary_describe,
                                 .list = list,
                                 .open = open_variable
#endif
};
