/* Sparse matrices as HDF5 groups: MATLAB's jc, ir and data, and SciPy's indptr, indices and data as AnnData,
 * h5sparse and 10x Genomics keep them. */
#include "io/hdf5_objects.h"

#ifdef TIKHO_HAVE_HDF5

static bool has_member(hid_t group, const char *name)
{
  return H5Lexists(group, name, H5P_DEFAULT) > 0;
}

bool hdf5_is_sparse(hid_t object)
{
  if (H5Iget_type(object) != H5I_GROUP && H5Iget_type(object) != H5I_FILE) return false;
  return hdf5_has_attribute(object, "MATLAB_sparse") ||
         (has_member(object, "indptr") && has_member(object, "indices") && has_member(object, "data"));
}

static bool is_size(double value)
{
  return value >= 0 && value <= 0x1p53 && value == floor(value);
}

static PetscErrorCode open_matlab(hid_t group, stored *s)
{
  const attribute rows = hdf5_attribute(group, "MATLAB_sparse");
  if (rows.count != 1 || !is_size(rows.numbers[0]))
    return refuse("%s: its number of rows is damaged", s->values.place);
  s->arrangement = STORED_COLUMNS, s->m = (int64_t)rows.numbers[0];
  s->values.type = (element){'f', sizeof(double), false}, s->values.n = 1;
  s->major = s->minor = s->values;
  TRY(hdf5_open_dataset(group, "jc", false, s, &s->major));
  s->n = max64(0, s->major.m - 1);
  if (!has_member(group, "data")) return OK; /* all zero */
  TRY(hdf5_open_dataset(group, "ir", false, s, &s->minor));
  return hdf5_open_dataset(group, "data", false, s, &s->values);
}

static PetscErrorCode read_shape(hid_t group, stored *s)
{
  attribute shape = hdf5_attribute(group, hdf5_has_attribute(group, "shape") ? "shape" : "h5sparse_shape");
  if (!shape.count && has_member(group, "shape")) {
    SCOPED(array_close) raw_array a = s->values;
    TRY(hdf5_open_dataset(group, "shape", false, s, &a));
    shape.count = a.m * a.n;
    if (shape.count == 2) TRY(array_read(&a, 0, a.m, shape.numbers));
  }
  if (shape.count != 2 || !is_size(shape.numbers[0]) || !is_size(shape.numbers[1]))
    return refuse("%s: is a sparse matrix, but has no attribute 'shape' with its two sizes", s->values.place);
  s->m = (int64_t)shape.numbers[0], s->n = (int64_t)shape.numbers[1];
  return OK;
}

/* Where no attribute tells rows from columns, the length of indptr does, unless the matrix is square. */
static PetscErrorCode read_arrangement(hid_t group, stored *s)
{
  static const char *const names[] = {"encoding-type", "h5sparse_format", "format"};
  attribute kind = {0};
  for (int k = 0; k < LENGTH(names) && !*kind.text; k++) kind = hdf5_attribute(group, names[k]);
  const bool by_rows = *kind.text ? !strncmp(kind.text, "csr", 3) : s->major.m == s->m + 1;
  const bool by_columns = *kind.text ? !strncmp(kind.text, "csc", 3) : s->major.m == s->n + 1;
  s->arrangement = by_rows ? STORED_ROWS : STORED_COLUMNS;
  if (by_rows != by_columns) return OK;
  return refuse(
      "%s: is a sparse matrix, but its attribute 'encoding-type' is neither csr_matrix nor csc_matrix",
      s->values.place);
}

PetscErrorCode hdf5_open_sparse(hid_t group, stored *s)
{
  if (hdf5_has_attribute(group, "MATLAB_sparse")) return open_matlab(group, s);
  s->major = s->minor = s->values;
  s->m = s->n = 2; /* it is a matrix, even if its shape should be lost */
  TRY(read_shape(group, s));
  TRY(hdf5_open_dataset(group, "indptr", false, s, &s->major));
  TRY(read_arrangement(group, s));
  TRY(hdf5_open_dataset(group, "indices", false, s, &s->minor));
  return hdf5_open_dataset(group, "data", false, s, &s->values);
}
#endif
