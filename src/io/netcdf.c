/* netCDF through its library: the classic, 64-bit offset and 64-bit data formats, and netCDF-4. Each process
 * opens the file by itself. Without the library, netCDF-4 is read as the HDF5 that it is. */
#include "io/binary.h"
#include "io/hdf5_objects.h"

static bool is_classic(const file_start *start)
{
  return !memcmp(start->bytes, "CDF", 3) && start->bytes[3] && strchr("\1\2\5", start->bytes[3]);
}

#ifndef TIKHO_HAVE_NETCDF
static bool recognise(const file_start *start)
{
  return is_classic(start);
}
#else
#include <netcdf.h>

typedef struct {
  int file, group, id;
} variable;

/* Opening a netCDF-4 file reads the header of every variable, so variables that are open together share one.
 */
static struct {
  double stamp;
  int file, users;
} shared;

static void close_file(variable *v)
{
  const bool in_use = shared.users && v->file == shared.file && --shared.users;
  if (v->file && !in_use) nc_close(v->file);
}

static void release(void *v)
{
  close_file(v);
  free_scratch(&v);
}

static PetscErrorCode open_file(const char *path, variable *v)
{
  char absolute[PATH_MAX]; /* which the library cannot take for a URL */
  const double stamp = files_stamp(path, NULL);
  const bool is_open = shared.users && shared.stamp == stamp;
  if (!is_open) TRY(netcdf_check_length(path, -1, 0));
  int file = shared.file;
  const int status =
      is_open ? NC_NOERR : nc_open(realpath(path, absolute) ? absolute : "", NC_NOWRITE, &file);
  if (status)
    return refuse("%s: netCDF cannot open it: it is truncated or damaged (%s)", path, nc_strerror(status));
  if (is_open || !shared.users) shared.stamp = stamp, shared.file = file, shared.users++;
  v->file = v->group = file;
  return OK;
}

static PetscErrorCode hold(const char *path, stored *out)
{
  variable *v;
  NEW(v, 1);
  out->owner = v, out->release = release;
  return open_file(path, v);
}

/* An HDF5 file is netCDF-4 if it has the attribute that the library has written since version 4.4.1. */
static bool recognise(const file_start *start)
{
  if (is_classic(start)) return true;
  if (!hdf5_has_signature(start)) return false;
#ifdef TIKHO_HAVE_HDF5
  if (!hdf5_is_netcdf(start->path)) return false;
#endif
  SCOPED(close_file) variable v = {0};
  return !open_file(start->path, &v) && !nc_inq_att(v.file, NC_GLOBAL, "_NCProperties", NULL, NULL);
}

static attribute read_attribute(const void *context, const char *name)
{
  const variable *v = context;
  attribute out = {0};
  nc_type type;
  size_t count;
  char *text;
  if (nc_inq_att(v->group, v->id, name, &type, &count)) return out;
  if (type == NC_CHAR && count < sizeof out.text) nc_get_att_text(v->group, v->id, name, out.text);
  if (type == NC_STRING && count == 1 && !nc_get_att_string(v->group, v->id, name, &text)) {
    snprintf(out.text, sizeof out.text, "%s", text ? text : "");
    nc_free_string(1, &text);
  }
  if (type == NC_CHAR || type >= NC_STRING) return out;
  out.integer = type != NC_FLOAT && type != NC_DOUBLE;
  if (count > MAX_CODES || !nc_get_att_double(v->group, v->id, name, out.numbers)) out.count = (int64_t)count;
  return out;
}

static PetscErrorCode read_slab(raw_array *a, int64_t first, int64_t count, double *values)
{
  const variable *v = a->context;
  size_t start[MAX_AXES] = {(size_t)first}, extent[MAX_AXES] = {(size_t)count};
  for (int k = 1; k < a->axes; k++) extent[k] = (size_t)a->shape[k];
  /* The stored numbers go to the end of `values`, and are widened from there in place. */
  void *bytes = (char *)(values + count * a->n) - count * a->n * a->type.size;
  const int status = nc_get_vara(v->group, v->id, start, extent, bytes);
  if (status)
    return refuse("%s: netCDF cannot read it: it is damaged, or needs a filter that is not installed (%s)",
                  a->place, nc_strerror(status));
  element_convert(a->type, bytes, count * a->n, values);
  return OK;
}

static PetscErrorCode read_type(const variable *v, raw_array *a)
{
  static const char kinds[] = {
      [NC_BYTE] = 'i',   [NC_SHORT] = 'i', [NC_INT] = 'i',    [NC_INT64] = 'i', [NC_UBYTE] = 'u',
      [NC_USHORT] = 'u', [NC_UINT] = 'u',  [NC_UINT64] = 'u', [NC_FLOAT] = 'f', [NC_DOUBLE] = 'f'};
  nc_type type = NC_NAT, base;
  size_t size = 0, fields = 0;
  int class = 0;
  nc_inq_vartype(v->group, v->id, &type);
  nc_inq_type(v->group, type, NULL, &size);
  if (type == NC_CHAR || type == NC_STRING) return refuse("%s: holds text, not real numbers", a->place);
  if (type > NC_STRING) nc_inq_user_type(v->group, type, NULL, NULL, &base, &fields, &class);
  if (class == NC_ENUM) type = base;
  a->type = (element){type < LENGTH(kinds) ? kinds[type] : 0, (int)size, false};
  if (class == NC_COMPOUND && fields == 2) a->type.kind = 'c';
  return a->type.kind ? OK : refuse("%s: does not hold real numbers", a->place);
}

static PetscErrorCode read_shape(const variable *v, raw_array *a, int dimensions[MAX_AXES])
{
  if (nc_inq_varndims(v->group, v->id, &a->axes) || a->axes > MAX_AXES ||
      nc_inq_vardimid(v->group, v->id, dimensions))
    return refuse("%s: its shape is damaged, or has more than %d axes", a->place, MAX_AXES);
  for (int k = 0; k < a->axes; k++) {
    size_t length = 0;
    nc_inq_dimlen(v->group, dimensions[k], &length);
    a->shape[k] = (int64_t)length;
  }
  return array_measure(a);
}

/* The bytes that a variable of a classic file has in each record, or 0. */
static int64_t record_bytes(const variable *v)
{
  raw_array a = {0};
  int dimensions[MAX_AXES], unlimited = -1;
  nc_type type = NC_NAT;
  size_t size = 0;
  nc_inq_unlimdim(v->file, &unlimited);
  nc_inq_vartype(v->file, v->id, &type);
  nc_inq_type(v->file, type, NULL, &size);
  return !read_shape(v, &a, dimensions) && a.axes && dimensions[0] == unlimited ? a.n * (int64_t)size : 0;
}

/* A record holds a slice of each record variable, padded to 4 bytes unless there is only one. */
static PetscErrorCode check_length(const char *path, const variable *v, const raw_array *a)
{
  int format = 0, count = 0;
  nc_inq_format(v->file, &format);
  if (format == NC_FORMAT_NETCDF4 || format == NC_FORMAT_NETCDF4_CLASSIC || !a->m) return OK;
  const int64_t own = record_bytes(v);
  if (!own) return netcdf_check_length(path, v->id, (double)(a->m * a->n * a->type.size));
  int64_t others = 0;
  nc_inq_nvars(v->file, &count);
  for (variable other = {v->file, v->file, 0}; other.id < count && others < INT64_MAX / 4; other.id++)
    if (other.id != v->id) others += (record_bytes(&other) + 3) / 4 * 4;
  const int64_t record = others ? others + (own + 3) / 4 * 4 : own;
  return netcdf_check_length(path, v->id, (double)(a->m - 1) * (double)record + (double)own);
}

/* A coordinate variable has its dimension's name. By the CF conventions, a variable names its other
 * coordinates, and a coordinate the bounds of its cells. */
static bool is_coordinate(const variable *v, const char *name, int axes, const int *dimensions)
{
  char dimension[NC_MAX_NAME + 1];
  if (axes == 1 && !nc_inq_dimname(v->group, dimensions[0], dimension) && !strcmp(name, dimension))
    return true;
  int count = 0;
  nc_inq_nvars(v->group, &count);
  for (variable other = {v->file, v->group, 0}; other.id < count; other.id++)
    if (list_holds(read_attribute(&other, "coordinates").text, ' ', name) ||
        list_holds(read_attribute(&other, "bounds").text, ' ', name))
      return true;
  return false;
}

/* Finds GROUP/.../NAME, and leaves *name at its last part. */
static bool find_variable(char **name, variable *v)
{
  for (char *slash; (slash = strchr(*name, '/')); *name = slash + 1) {
    *slash = 0;
    if (**name && nc_inq_grp_ncid(v->group, *name, &v->group)) return false;
  }
  return !nc_inq_varid(v->group, *name, &v->id);
}

static PetscErrorCode open_variable(const char *path, const char *wanted, stored *out)
{
  TRY(hold(path, out));
  variable *v = out->owner;
  if (!wanted) return refuse("%s: holds no arrays", path);
  SCOPED(free_scratch) char *copy = NULL;
  TRY(append_text(&copy, "%s", wanted));
  char *name = copy;
  if (!find_variable(&name, v)) return refuse_variable(path, wanted);
  raw_array *a = &out->values;
  binary_name_place(path, wanted, a);
  a->context = v, a->read = read_slab;
  int dimensions[MAX_AXES], not_filled = 0;
  TRY(read_type(v, a));
  TRY(read_shape(v, a, dimensions));
  out->coordinate = is_coordinate(v, name, a->axes, dimensions);
  TRY(check_length(path, v, a));
  unsigned filter = 0;
  a->compressed = !nc_inq_var_filter(v->group, v->id, &filter, NULL, NULL) && filter;
  if (a->compressed) {
    size_t chunk[MAX_AXES] = {0};
    double chunk_values = 1;
    nc_inq_var_chunking(v->group, v->id, NULL, chunk);
    for (int k = 0; k < a->axes; k++) chunk_values *= (double)chunk[k];
    a->buffer_bytes = hdf5_buffer_bytes(a, chunk_values);
    nc_set_var_chunk_cache(v->group, v->id, CHUNK_CACHE, CHUNK_SLOTS, 1);
  }
  nc_inq_var_fill(v->group, v->id, &not_filled, NULL);
  return packing_read(read_attribute, v, a->place, a->type, !not_filled, &a->packing);
}

static PetscErrorCode list_group(int group, const char *prefix, char **names)
{
  char name[NC_MAX_NAME + 1];
  int variables = 0, groups = 0;
  nc_inq_nvars(group, &variables);
  for (int id = 0; id < variables; id++)
    if (!nc_inq_varname(group, id, name)) TRY(append_text(names, "%s%s\n", prefix, name));
  nc_inq_grps(group, &groups, NULL);
  SCRATCH(int, ids, groups);
  if (groups) nc_inq_grps(group, NULL, ids);
  for (int k = 0; k < groups && !nc_inq_grpname(ids[k], name); k++) {
    SCOPED(free_scratch) char *longer = NULL;
    TRY(append_text(&longer, "%s%s/", prefix, name));
    TRY(list_group(ids[k], longer, names));
  }
  return OK;
}

static PetscErrorCode list(const char *path, char **names)
{
  SCOPED(close_file) variable v = {0};
  TRY(open_file(path, &v));
  return list_group(v.file, "", names);
}
#endif

const file_format netcdf_format = {.name = "netcdf",
                                   .summary = "netCDF, classic or 4",
                                   .recognise = recognise,
                                   .library = "the netCDF library",
#ifdef TIKHO_HAVE_NETCDF
                                   .list = list,
                                   .hold = hold,
                                   .open = open_variable
#endif
};
