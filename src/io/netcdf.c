/* netCDF's classic, 64-bit offset and 64-bit data formats, through its library. Each process opens the file
 * by itself. netCDF-4 is read as the HDF5 that it is. */
#include "io/binary.h"

static bool recognise(const file_start *start)
{
  return !memcmp(start->bytes, "CDF", 3) && start->bytes[3] && strchr("\1\2\5", start->bytes[3]);
}

#ifdef TIKHO_HAVE_NETCDF
#include <netcdf.h>

typedef struct {
  int file, id;
} variable;

static void release(void *v)
{
  nc_close(((variable *)v)->file);
  free_scratch(&v);
}

/* Makes a variable the owner. */
static PetscErrorCode open_file(const char *path, stored *out)
{
  char absolute[PATH_MAX]; /* which the library cannot take for a URL */
  int file;
  TRY(netcdf_check_length(path));
  const int status = nc_open(realpath(path, absolute) ? absolute : "", NC_NOWRITE, &file);
  if (status)
    return refuse("%s: netCDF cannot open it: it is truncated or damaged (%s)", path, nc_strerror(status));
  variable *v;
  NEW(v, 1);
  v->file = file;
  out->owner = v, out->release = release;
  return OK;
}

static attribute read_attribute(const void *context, const char *name)
{
  const variable *v = context;
  attribute out = {0};
  nc_type type;
  size_t count;
  if (nc_inq_att(v->file, v->id, name, &type, &count)) return out;
  if (type == NC_CHAR && count < sizeof out.text) nc_get_att_text(v->file, v->id, name, out.text);
  if (type == NC_CHAR) return out;
  out.integer = type != NC_FLOAT && type != NC_DOUBLE;
  if (count > MAX_CODES || !nc_get_att_double(v->file, v->id, name, out.numbers)) out.count = (int64_t)count;
  return out;
}

static PetscErrorCode read_slab(raw_array *a, int64_t first, int64_t count, double *values)
{
  const variable *v = a->context;
  size_t start[MAX_AXES] = {(size_t)first}, extent[MAX_AXES] = {(size_t)count};
  for (int k = 1; k < a->axes; k++) extent[k] = (size_t)a->shape[k];
  const int status = nc_get_vara_double(v->file, v->id, start, extent, values);
  return status ? refuse("%s: netCDF cannot read it: it is damaged (%s)", a->place, nc_strerror(status)) : OK;
}

static PetscErrorCode open_variable(const char *path, const char *name, stored *out)
{
  static const char kinds[] = {
      [NC_BYTE] = 'i',   [NC_SHORT] = 'i', [NC_INT] = 'i',    [NC_INT64] = 'i', [NC_UBYTE] = 'u',
      [NC_USHORT] = 'u', [NC_UINT] = 'u',  [NC_UINT64] = 'u', [NC_FLOAT] = 'f', [NC_DOUBLE] = 'f'};
  TRY(open_file(path, out));
  variable *v = out->owner;
  raw_array *a = &out->values;
  if (!name) return refuse("%s: holds no arrays", path);
  name += *name == '/';
  if (nc_inq_varid(v->file, name, &v->id)) return refuse_variable(path, name);
  a->context = v, a->read = read_slab;
  nc_type type;
  size_t size;
  int dimensions[MAX_AXES];
  if (nc_inq_varndims(v->file, v->id, &a->axes) || a->axes > MAX_AXES ||
      nc_inq_var(v->file, v->id, NULL, &type, NULL, dimensions, NULL) ||
      nc_inq_type(v->file, type, NULL, &size))
    return refuse("%s: is damaged, or has more than %d axes", a->place, MAX_AXES);
  if (type >= LENGTH(kinds) || !kinds[type]) return refuse("%s: holds text, not real numbers", a->place);
  a->type = (element){kinds[type], (int)size, false};
  for (int k = 0; k < a->axes; k++) {
    char dimension[NC_MAX_NAME + 1] = "";
    nc_inq_dim(v->file, dimensions[k], dimension, &size);
    a->shape[k] = (int64_t)size;
    out->coordinate = a->axes == 1 && !strcmp(name, dimension);
  }
  TRY(array_measure(a));
  return packing_read(read_attribute, v, a->place, a->type, true, &a->packing);
}

static PetscErrorCode list(const char *path, catalogue *out)
{
  SCOPED(stored_close) stored s = {0};
  TRY(open_file(path, &s));
  char name[NC_MAX_NAME + 1];
  for (variable *v = s.owner; !nc_inq_varname(v->file, v->id, name); v->id++) {
    TRY(append_text(&out->names, "%s\n", name));
    TRY(catalogue_add_coordinates(out, read_attribute, v));
  }
  return OK;
}
#endif

const file_format netcdf_format = {.name = "netcdf",
                                   .summary = "netCDF, classic",
                                   .recognise = recognise,
                                   .library = "the netCDF library",
#ifdef TIKHO_HAVE_NETCDF
                                   .list = list,
                                   .open = open_variable
#endif
};
