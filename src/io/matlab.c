/* MATLAB files before v7.3, through matio, which gives a variable only whole: one process reads it. */
#include "io/binary.h"

#include <byteswap.h>

/* Version 4 has no magic. It starts with five integers: the type as the decimal digits MOPT, the rows, the
 * columns, whether there is an imaginary part, and the length of the name that follows. */
static bool is_version_4(const file_start *start, bool swapped)
{
  uint32_t words[5];
  memcpy(words, start->bytes, sizeof words);
  for (int k = 0; swapped && k < LENGTH(words); k++) words[k] = bswap_32(words[k]);
  const char *name = start->bytes + sizeof words;
  const uint32_t type = words[0];
  return type < 5000 && type % 1000 < 60 && type % 10 < 3 && words[3] <= 1 && *name &&
         words[4] == strlen(name) + 1;
}

static bool recognise(const file_start *start)
{
  const char *order = start->bytes + 126;
  return !start->text && (!memcmp(order, "IM", 2) || !memcmp(order, "MI", 2) || is_version_4(start, false) ||
                          is_version_4(start, true));
}

#ifdef TIKHO_HAVE_MATIO
#include <matio.h>

/* matio may go on after an error, with what it has read so far. */
static bool complained;

static void note_complaint(int level, char *message)
{
  (void)message;
  complained = complained || level <= MATIO_LOG_LEVEL_WARNING;
}

static void close_file(mat_t **file)
{
  if (*file) Mat_Close(*file);
}

static void free_variable(void *variable)
{
  Mat_VarFree(variable);
}

/* matio reads zeros past the end of a file, so see first that the tags of a v5 file add up to its size. */
static PetscErrorCode check_length(const char *path)
{
  SCOPED(array_close) raw_array a = {0};
  int64_t size, offset = 128;
  uint16_t order; /* the letters MI, as the writer's machine ordered them */
  TRY(binary_open_file(path, NULL, &a, &size));
  if (fseeko(a.file, offset - 2, SEEK_SET) || !fread(&order, sizeof order, 1, a.file))
    return refuse("%s: is truncated", path);
  for (uint32_t length; !fseeko(a.file, offset + 4, SEEK_SET) && fread(&length, sizeof length, 1, a.file);)
    offset += 8 + (int64_t)(order == ('M' << 8 | 'I') ? length : bswap_32(length));
  if (offset <= size) return OK;
  return refuse("%s: its variables promise %" PRId64 " bytes, but there are %" PRId64 ": it is truncated",
                path, offset, size);
}

static PetscErrorCode open_file(const char *path, mat_t **file)
{
  Mat_LogInitFunc("tikho", note_complaint);
  *file = Mat_Open(path, MAT_ACC_RDONLY);
  complained = false;
  if (!*file) return refuse("%s: is not a MATLAB file, or is truncated", path);
  return Mat_GetVersion(*file) == MAT_FT_MAT5 ? check_length(path) : OK;
}

static bool is_single_struct(const matvar_t *v)
{
  return v->class_type == MAT_C_STRUCT && v->rank == 2 && v->dims[0] == 1 && v->dims[1] == 1;
}

/* matio does not read the name of a table, a string or another object of a classdef. */
static const char UNNAMED_OBJECT[] = "(object)";

static bool is_object(const matvar_t *v)
{
  return v->class_type == MAT_C_OBJECT || v->class_type == MAT_C_FUNCTION || v->class_type == MAT_C_OPAQUE;
}

static bool holds_object(matvar_t *v)
{
  for (unsigned k = 0; is_single_struct(v) && k < Mat_VarGetNumberOfFields(v); k++) {
    matvar_t *field = Mat_VarGetStructFieldByIndex(v, k, 0);
    if (field && holds_object(field)) return true;
  }
  return is_object(v);
}

static PetscErrorCode list_variable(matvar_t *v, const char *name, char **names)
{
  if (!is_single_struct(v)) return append_text(names, "%s\n", name);
  for (unsigned k = 0; k < Mat_VarGetNumberOfFields(v); k++) {
    SCOPED(free_scratch) char *longer = NULL;
    TRY(append_text(&longer, "%s.%s", name, Mat_VarGetStructFieldnames(v)[k]));
    matvar_t *field = Mat_VarGetStructFieldByIndex(v, k, 0);
    if (field) TRY(list_variable(field, longer, names));
  }
  return OK;
}

static PetscErrorCode list(const char *path, catalogue *out)
{
  SCOPED(close_file) mat_t *file = NULL;
  TRY(open_file(path, &file));
  bool unnamed = false;
  for (matvar_t *v; (v = Mat_VarReadNextInfo(file)); Mat_VarFree(v)) {
    if (v->name && *v->name) TRY(list_variable(v, v->name, &out->names));
    unnamed = unnamed || (is_object(v) && !v->name);
  }
  return unnamed ? append_text(&out->names, "%s\n", UNNAMED_OBJECT) : OK;
}

static PetscErrorCode refuse_absent(const char *path, const char *variable)
{
  SCOPED(catalogue_destroy) catalogue found = {0};
  TRY(list(path, &found));
  if (!list_holds(found.names, '\n', UNNAMED_OBJECT)) return refuse_variable(path, variable);
  return refuse("%s: holds no array '%s', and one of its variables %s", path, variable, MATLAB_OBJECT_ADVICE);
}

static PetscErrorCode element_of(const matvar_t *v, raw_array *a)
{
  static const element types[] = {
      [MAT_T_INT8] = {'i', 1, false},   [MAT_T_UINT8] = {'u', 1, false},  [MAT_T_INT16] = {'i', 2, false},
      [MAT_T_UINT16] = {'u', 2, false}, [MAT_T_INT32] = {'i', 4, false},  [MAT_T_UINT32] = {'u', 4, false},
      [MAT_T_INT64] = {'i', 8, false},  [MAT_T_UINT64] = {'u', 8, false}, [MAT_T_SINGLE] = {'f', 4, false},
      [MAT_T_DOUBLE] = {'f', 8, false}};
  if (v->class_type == MAT_C_STRUCT)
    return refuse("%s: is a struct, not an array; tikho info lists the arrays", a->place);
  if (v->class_type == MAT_C_CHAR) return refuse("%s: holds text, not real numbers", a->place);
  if (v->class_type < MAT_C_SPARSE || v->class_type > MAT_C_UINT64 || v->rank < 2 || v->rank > MAX_AXES ||
      (int)v->data_type >= LENGTH(types) || !types[v->data_type].size)
    return refuse("%s: does not hold real numbers", a->place);
  a->type = types[v->data_type];
  if (v->isComplex) a->type.kind = 'c';
  return OK;
}

static PetscErrorCode view_memory(void *data, size_t bytes, raw_array *a)
{
  if (data && bytes) a->file = fmemopen(data, bytes, "rb");
  return array_in_file(a, a->file ? (int64_t)bytes : 0);
}

static PetscErrorCode view_vector(void *data, size_t count, element type, raw_array *a)
{
  a->type = type, a->axes = 1, a->shape[0] = (int64_t)count;
  return view_memory(data, count * (size_t)type.size, a);
}

static PetscErrorCode view_variable(const matvar_t *v, stored *s)
{
  raw_array *values = &s->values;
  TRY(element_of(v, values));
  if (v->class_type != MAT_C_SPARSE) {
    values->axes = v->rank, values->fortran = true;
    for (int k = 0; k < v->rank; k++) values->shape[k] = (int64_t)v->dims[k];
    return view_memory(v->data, v->nbytes, values);
  }
  const mat_sparse_t *sparse = v->data;
  if (!sparse) return refuse("%s: is damaged", values->place);
  const element index = {'u', sizeof *sparse->ir, false};
  const size_t count = sparse->nir < sparse->ndata ? sparse->nir : sparse->ndata;
  s->arrangement = STORED_COLUMNS, s->m = (int64_t)v->dims[0], s->n = (int64_t)v->dims[1];
  s->major = s->minor = *values;
  s->major.buffer_bytes = s->minor.buffer_bytes = 0;
  TRY(view_vector(sparse->jc, sparse->njc, index, &s->major));
  TRY(view_vector(sparse->ir, count, index, &s->minor));
  return view_vector(sparse->data, count, values->type, values);
}

/* Reads `whole`, which is v or the struct that holds it. Until then, matio keeps the number of a sparse
 * matrix's entries in its nbytes. */
static PetscErrorCode read_values(mat_t *file, matvar_t *whole, const matvar_t *v, stored *s)
{
  const double bytes =
      (double)Mat_VarGetSize(whole) + (v->class_type == MAT_C_SPARSE ? 12 * (double)v->nbytes : 0);
  if (bytes > budget_room(s->budget) && v->rank > 1) { /* it still competes with the other variables */
    s->m = (int64_t)v->dims[0];
    s->n = (int64_t)v->dims[1];
  }
  TRY(budget_check(s->budget, s->values.place, (footprint){.each = bytes}, 1));
  complained = Mat_VarReadDataAll(file, whole) || complained;
  s->values.buffer_bytes = (double)Mat_VarGetSize(whole);
  return OK;
}

static PetscErrorCode open_variable(const char *path, const char *variable, stored *out)
{
  SCOPED(close_file) mat_t *file = NULL;
  TRY(open_file(path, &file));
  if (!variable) return refuse("%s: holds no arrays", path);
  SCOPED(free_scratch) char *name = NULL;
  TRY(append_text(&name, "%s", variable));
  char *fields = name;
  matvar_t *whole = Mat_VarReadInfo(file, strsep(&fields, ".")), *v = whole;
  out->owner = whole, out->release = free_variable;
  while (v && fields && !is_object(v))
    v = is_single_struct(v) ? Mat_VarGetStructFieldByName(v, strsep(&fields, "."), 0) : NULL;
  const char *place = out->values.place;
  out->object = v ? is_object(v) : !strcmp(variable, UNNAMED_OBJECT);
  if (out->object) return refuse("%s: %s", place, MATLAB_OBJECT_ADVICE);
  if (!v && !complained) return refuse_absent(path, variable);
  if (v) TRY(read_values(file, whole, v, out));
  if (v && !complained) return view_variable(v, out);
  if (whole && holds_object(whole))
    return refuse("%s: another field of its struct %s", place, MATLAB_OBJECT_ADVICE);
  return refuse("%s: is truncated or damaged", place);
}
#endif

const file_format matlab_format = {.name = "matlab",
                                   .summary = "MATLAB v4 to v7",
                                   .recognise = recognise,
                                   .library = "the matio library",
#ifdef TIKHO_HAVE_MATIO
                                   .list = list,
                                   .open = open_variable,
                                   .one_reader = true
#endif
};
