/* One dataset of an HDF5 file, and its attributes. */
#include "io/hdf5_objects.h"

#ifdef TIKHO_HAVE_HDF5

static void read_text(hid_t handle, hid_t type, attribute *out)
{
  const bool variable = H5Tis_variable_str(type) > 0;
  HANDLE memory = H5Tcopy(type);
  char *text = NULL;
  if (variable && H5Aread(handle, memory, &text) >= 0 && text)
    snprintf(out->text, sizeof out->text, "%s", text);
  H5free_memory(text);
  if (variable) return;
  H5Tset_size(memory, sizeof out->text);
  H5Tset_strpad(memory, H5T_STR_NULLTERM);
  H5Aread(handle, memory, out->text);
}

attribute hdf5_attribute(hid_t object, const char *name)
{
  attribute out = {0};
  if (!hdf5_has_attribute(object, name)) return out;
  HANDLE handle = H5Aopen(object, name, H5P_DEFAULT);
  HANDLE type = H5Aget_type(handle);
  HANDLE space = H5Aget_space(handle);
  const H5T_class_t class = H5Tget_class(type);
  const int64_t count = H5Sget_simple_extent_npoints(space);
  if (class == H5T_STRING && count == 1) read_text(handle, type, &out);
  if (class != H5T_FLOAT && class != H5T_INTEGER && class != H5T_ENUM) return out;
  out.integer = class != H5T_FLOAT;
  if (count > MAX_CODES || (count > 0 && H5Aread(handle, H5T_NATIVE_DOUBLE, out.numbers) >= 0))
    out.count = count;
  return out;
}

attribute hdf5_attribute_at(const void *object, const char *name)
{
  return hdf5_attribute(*(const hid_t *)object, name);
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
  if ((class == H5T_COMPOUND && H5Tget_nmembers(type) == 2) || hdf5_has_attribute(set, "complex")) {
    a->type.kind = 'c';
    return OK;
  }
  if (class == H5T_STRING || !strcmp(hdf5_attribute(set, "MATLAB_class").text, "char"))
    return refuse("%s: holds text, not real numbers", a->place);
  if (class != H5T_FLOAT && class != H5T_INTEGER && class != H5T_ENUM)
    return refuse("%s: does not hold real numbers", a->place);
  a->type = (element){class == H5T_FLOAT                  ? 'f'
                      : H5Tget_sign(type) == H5T_SGN_NONE ? 'u'
                                                          : 'i',
                      (int)H5Tget_size(type), false};
  return OK;
}

/* The netCDF library gives a variable its default fill value as HDF5's own. */
static bool is_prefilled(hid_t set, hid_t creation)
{
  H5D_fill_value_t state;
  return H5Pfill_value_defined(creation, &state) >= 0 && state == H5D_FILL_VALUE_USER_DEFINED &&
         (hdf5_has_attribute(set, "DIMENSION_LIST") ||
          H5Aexists_by_name(set, "/", "_NCProperties", H5P_DEFAULT) > 0);
}

PetscErrorCode hdf5_open_dataset(hid_t parent, const char *name, bool matlab, stored *s, raw_array *a)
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
  if (hdf5_has_attribute(set, "MATLAB_empty") || H5Sget_simple_extent_type(space) == H5S_NULL)
    a->axes = 1, a->shape[0] = 0;
  a->fortran = matlab;
  a->compressed = H5Pget_nfilters(creation) > 0;
  TRY(array_measure(a));
  double chunk_values = 1;
  for (int k = a->compressed ? H5Pget_chunk(creation, H5S_MAX_RANK, extent) : 0; k > 0; k--)
    chunk_values *= (double)extent[k - 1];
  if (a->compressed) /* the cache, and a chunk before and after its filter */
    a->buffer_bytes =
        fmin(CHUNK_CACHE, (double)(a->m * a->n * a->type.size)) + 2 * chunk_values * a->type.size;
  TRY(hdf5_find_sources(set, 0, s));
  return packing_read(hdf5_attribute_at, &set, a->place, a->type, is_prefilled(set, creation), &a->packing);
}
#endif
