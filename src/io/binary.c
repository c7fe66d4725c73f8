#include "io/binary.h"

#include <errno.h>

void binary_name_place(const char *path, const char *variable, raw_array *a)
{
  snprintf(a->place, sizeof a->place, "%s%s%s", path, variable ? ":" : "", variable ? variable : "");
}

PetscErrorCode binary_open_file(const char *path, const char *variable, raw_array *a, int64_t *size)
{
  binary_name_place(path, variable, a);
  TRY(file_size(path, size));
  a->file = fopen(path, "rb");
  return a->file ? OK : refuse("%s: %s", path, strerror(errno));
}

PetscErrorCode refuse_variable(const char *path, const char *variable)
{
  return refuse("%s: holds no variable '%s'; tikho info lists those it does", path, variable);
}

/* By the CF conventions, a variable names its coordinates, and a coordinate the bounds of its cells. */
PetscErrorCode catalogue_add_coordinates(catalogue *c, attribute_reader read, const void *variable)
{
  const attribute coordinates = read(variable, "coordinates"), bounds = read(variable, "bounds");
  if (!*coordinates.text && !*bounds.text) return OK;
  return append_text(&c->coordinates, "%s %s ", coordinates.text, bounds.text);
}

void catalogue_destroy(catalogue *c)
{
  free_scratch(&c->names);
  free_scratch(&c->coordinates);
}

static PetscErrorCode open_variable(const input_set *set, const char *path, const char *variable, stored *s,
                                    input_outline *outline)
{
  s->budget = set->options.budget;
  binary_name_place(path, variable, &s->values);
  TRY(set->format->open(path, variable, s));
  return stored_outline(s, outline);
}

/* How well a variable answers to a name without one. */
typedef enum { NO_ARRAY, SCALAR, COORDINATE, OTHER_KIND, KIND_WANTED } suitability;

/* One that cannot be read competes too, if its size is known: another must not be taken in its place. */
static suitability suitability_of(const input_set *set, const catalogue *c, const char *name, const stored *s)
{
  if (s->object) return set->options.vectors ? COORDINATE : OTHER_KIND;
  const bool sparse = s->m || s->n;
  const int64_t m = sparse ? s->m : s->values.m, n = sparse ? s->n : s->values.n;
  if (!m || !n) return NO_ARRAY;
  if (m == 1 && n == 1) return SCALAR;
  if (s->coordinate || list_holds(c->coordinates, ' ', basename(name))) return COORDINATE;
  return (m == 1 || n == 1) == set->options.vectors ? KIND_WANTED : OTHER_KIND;
}

/* Leaves *variable as it is where the file has no names. It may point into the catalogue. */
static PetscErrorCode choose(const input_set *set, const char *path, catalogue *c, const char **variable)
{
  TRY(set->format->list(path, c));
  if (!set->options.vectors && list_holds(c->names, '\n', "Problem.A")) {
    *variable = "Problem.A"; /* SuiteSparse has other matrices too */
    return OK;
  }
  SCOPED(free_scratch) char *tied = NULL;
  char flaw[400] = ""; /* of a tied variable that cannot be read */
  int best = -1, ties = 0;
  for (char *rest = c->names, *name; rest && *rest && (name = strsep(&rest, "\n"));) {
    if (!*variable) *variable = name;
    if (name == c->names && !*rest) break; /* the only one needs no look, which may cost as much as a read */
    SCOPED(stored_close) stored s = {0};
    const PetscErrorCode outcome = open_variable(set, path, name, &s, &(input_outline){0});
    if (outcome != TIKHO_ERR_INPUT) TRY(outcome);
    const int found = (int)suitability_of(set, c, name, &s);
    if (found < best) continue;
    if (found > best) {
      best = found, ties = 0, *variable = name, *flaw = 0;
      FREE(tied);
    }
    if (outcome) snprintf(flaw, sizeof flaw, ". %s", tikho_message());
    if (ties++ < 20) TRY(append_text(&tied, "%s%s", tied ? ", " : "", name));
  }
  if (ties < 2 || best == NO_ARRAY) return OK; /* opening an unusable variable tells what is wrong with it */
  return refuse("%s: holds %s%s; name one, as in %s:%s%s", path, tied, ties > 20 ? " and more" : "", path,
                *variable, flaw);
}

PetscErrorCode binary_open(const input_set *set, const char *path, stored *s, input_outline *outline)
{
  SCOPED(catalogue_destroy) catalogue c = {0};
  const char *variable = set->variable;
  if (!variable && set->format->list) TRY(choose(set, path, &c, &variable));
  TRY(open_variable(set, path, variable, s, outline));
  packing *p = &s->values.packing;
  packing_add_codes(p, s->values.type, &set->options.conventions.missing);
  outline->stamp = files_stamp(path, s->sources);
  if (variable && !set->variable) outline_note(outline, "took the variable %s", variable);
  if (p->scaled)
    outline_note(outline, "unpacked with scale_factor %.9g and add_offset %.9g", p->scale, p->offset);
  if (!set->format->one_reader) return OK;
  outline->streamable = false;
  outline->peak = (footprint){.each = footprint_on(outline->peak, 1)};
  return OK;
}

PetscErrorCode binary_read_shard(MPI_Comm comm, const input_set *set, const char *path,
                                 input_outline *outline, local_rows *rows)
{
  const bool alone = !rows || set->format->one_reader, reading = !alone || is_first_process(comm);
  SCOPED(stored_close) stored s = {0};
  TRY(agree(comm, reading ? binary_open(set, path, &s, outline) : OK));
  TRY_MPI(MPI_Bcast(outline, sizeof *outline, MPI_BYTE, 0, comm));
  if (!rows) return OK;
  TRY(check_load(comm, set, path, outline->peak));
  return agree(comm, reading
                         ? stored_read(alone ? PETSC_COMM_SELF : comm, &s, set->options.allow_infinite, rows)
                         : OK);
}

static PetscErrorCode describe_type(element type, char **text)
{
  if (type.kind == 'b') return append_text(text, "bool\n");
  const char *integer = type.kind == 'i' ? "int" : "uint";
  return append_text(text, "%s%d\n", type.kind == 'f' ? "float" : integer, 8 * type.size);
}

static PetscErrorCode describe_variable(const input_set *set, const catalogue *c, const char *name,
                                        char **text)
{
  const char *path = set->paths[0];
  SCOPED(stored_close) stored s = {0};
  input_outline o;
  const PetscErrorCode outcome = open_variable(set, path, name, &s, &o);
  if (outcome == TIKHO_ERR_INPUT && c->names) {
    const char *cause = strstr(tikho_message() + strnlen(tikho_message(), strlen(path)), ": ");
    return append_text(text, "  %-24s %s\n", name, cause ? cause + 2 : tikho_message());
  }
  TRY(outcome);
  if (c->names) {
    TRY(append_text(text, "  %-24s %" PRId64 " x %" PRId64 ", ", name, o.m, o.n));
    if (o.storage == TIKHO_SPARSE) TRY(append_text(text, "sparse, %" PRId64 " stored entries, ", o.nonzeros));
    if (suitability_of(set, c, name, &s) == COORDINATE) TRY(append_text(text, "a coordinate, "));
  }
  return describe_type(s.values.type, text);
}

static PetscErrorCode describe_variables(const input_set *set, char **text)
{
  SCOPED(catalogue_destroy) catalogue c = {0};
  if (set->format->list && !set->variable) TRY(set->format->list(set->paths[0], &c));
  TRY(append_text(text, c.names ? "variables\n" : "type       "));
  if (!c.names) return describe_variable(set, &c, set->variable, text);
  for (char *rest = c.names; rest && *rest;) TRY(describe_variable(set, &c, strsep(&rest, "\n"), text));
  return OK;
}

PetscErrorCode binary_describe(const input_set *set, char **text)
{
  TRY(agree(set->comm, is_first_process(set->comm) ? describe_variables(set, text) : OK));
  return broadcast_buffer(set->comm, 0, text, &(int64_t){(int64_t)strlen(*text) + 1});
}
