/* The sources of a virtual dataset. HDF5 reads one that it cannot find as zeros, and tells nobody. */
#include "io/hdf5_objects.h"

#ifdef TIKHO_HAVE_HDF5
#include <libgen.h>

enum { MAX_DEPTH = 8 }; /* of virtual datasets made of virtual datasets */

static hid_t open_in(const char *folder, const char *name)
{
  char path[2 * PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
}

/* Looks where H5F_prefix_open_file does, in its order: at an absolute name, under HDF5_VDS_PREFIX, beside the
 * virtual file, in the working directory, and beside the file that a link to the virtual one leads to. */
static hid_t open_source_file(hid_t set, const char *own_path, const char *name)
{
  if (!strcmp(name, ".")) return H5Iget_file_id(set);
  hid_t file = *name == '/' ? open_in("", name) : -1;
  if (*name == '/') name = strrchr(name, '/') + 1;
  char folders[PATH_MAX];
  snprintf(folders, sizeof folders, "%s", getenv("HDF5_VDS_PREFIX") ? getenv("HDF5_VDS_PREFIX") : "");
  for (char *rest = folders; file < 0 && rest && *rest;) file = open_in(strsep(&rest, ":"), name);
  HANDLE access = H5Dget_access_plist(set); /* in which ${ORIGIN} is expanded */
  if (file < 0 && H5Pget_virtual_prefix(access, folders, sizeof folders) > 0) file = open_in(folders, name);
  snprintf(folders, sizeof folders, "%s", own_path);
  if (file < 0) file = open_in(dirname(folders), name);
  if (file < 0) file = open_in(".", name);
  return file < 0 && realpath(own_path, folders) ? open_in(dirname(folders), name) : file;
}

/* In a source's name, %% is a percent sign. False if it holds %b, which numbers a series of sources: the
 * dataset then ends where the series does. */
static bool unescape(char *name)
{
  char *out = name;
  for (; *name; name++) {
    if (*name == '%' && *++name != '%') return false;
    *out++ = *name;
  }
  *out = 0;
  return true;
}

/* Whether the source still has all the values that a mapping takes from it. */
static bool covers(hid_t source, hid_t creation, size_t mapping)
{
  HANDLE taken = H5Pget_virtual_srcspace(creation, mapping);
  HANDLE filled = H5Pget_virtual_vspace(creation, mapping);
  HANDLE space = H5Dget_space(source);
  if (H5Sget_select_type(taken) == H5S_SEL_ALL)
    return H5Sget_simple_extent_npoints(space) >= H5Sget_select_npoints(filled);
  hsize_t first[H5S_MAX_RANK], last[H5S_MAX_RANK], extent[H5S_MAX_RANK];
  const int axes = H5Sget_simple_extent_dims(space, extent, NULL);
  if (H5Sget_select_bounds(taken, first, last) < 0) return true;
  if (axes != H5Sget_simple_extent_ndims(taken)) return false;
  for (int k = 0; k < axes; k++)
    if (last[k] != H5S_UNLIMITED && last[k] >= extent[k]) return false;
  return true;
}

/* HDF5 hands on the stored numbers of a source, without its attributes. */
static bool is_packed_alike(hid_t set, hid_t source)
{
  static const char *const names[] = {"scale_factor", "add_offset"};
  for (int k = 0; k < LENGTH(names); k++) {
    const attribute own = hdf5_attribute(set, names[k]), other = hdf5_attribute(source, names[k]);
    if (other.count && other.numbers[0] != (own.count ? own.numbers[0] : !k)) return false;
  }
  return true;
}

PetscErrorCode hdf5_find_sources(hid_t set, int depth, stored *s)
{
  const char *place = s->values.place;
  char path[PATH_MAX] = "", file_name[PATH_MAX], set_name[PATH_MAX];
  H5Fget_name(set, path, sizeof path);
  TRY(append_text(&s->sources, "%s\n", path));
  HANDLE creation = H5Dget_create_plist(set);
  if (H5Pget_layout(creation) != H5D_VIRTUAL) return OK;
  if (depth == MAX_DEPTH) return refuse("%s: is a virtual dataset whose sources lead in a circle", place);
  size_t count = 0;
  H5Pget_virtual_count(creation, &count);
  for (size_t k = 0; k < count; k++) {
    if (H5Pget_virtual_filename(creation, k, file_name, sizeof file_name) < 0 ||
        H5Pget_virtual_dsetname(creation, k, set_name, sizeof set_name) < 0)
      return refuse("%s: is a virtual dataset whose list of sources is damaged", place);
    if (!unescape(file_name) || !unescape(set_name)) continue;
    HANDLE file = open_source_file(set, path, file_name);
    HANDLE source = H5Dopen2(file, set_name, H5P_DEFAULT);
    const char *fault = file < 0                        ? "is lost, or cannot be opened"
                        : source < 0                    ? "is lost from that file"
                        : !covers(source, creation, k)  ? "is smaller than it was"
                        : !is_packed_alike(set, source) ? "is packed with another scale_factor or add_offset"
                                                        : NULL;
    if (fault)
      return refuse("%s: is a virtual dataset, and its source %s:%s %s", place, file_name, set_name, fault);
    TRY(hdf5_find_sources(source, depth + 1, s));
  }
  return OK;
}
#endif
