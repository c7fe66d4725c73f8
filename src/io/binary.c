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

/* How well a variable answers to a name without one. */
typedef enum { NO_ARRAY, SCALAR, COORDINATE, OTHER_KIND, KIND_WANTED } suitability;

/* One that cannot be read competes too, if its size is known: another must not be taken in its place. */
static suitability suitability_of(const input_set *set, const stored *s)
{
  if (s->object) return set->options.vectors ? COORDINATE : OTHER_KIND;
  const bool sparse = s->m || s->n;
  const int64_t m = sparse ? s->m : s->values.m, n = sparse ? s->n : s->values.n;
  if (!m || !n) return NO_ARRAY;
  if (m == 1 && n == 1) return SCALAR;
  if (s->coordinate) return COORDINATE;
  return (m == 1 || n == 1) == set->options.vectors ? KIND_WANTED : OTHER_KIND;
}

typedef struct {
  input_outline outline;
  element type;
  suitability suitability; /* which is set after a refusal too */
} variable_facts;

static PetscErrorCode examine(const input_set *set, const char *path, const char *variable,
                              variable_facts *out)
{
  SCOPED(stored_close) stored s = {.budget = set->options.budget};
  const PetscErrorCode outcome = set->format->open(path, variable, &s);
  out->type = s.values.type, out->suitability = suitability_of(set, &s);
  return outcome ? outcome : stored_outline(&s, &out->outline);
}

/* The names of the variables, with the file held open for a look at each. */
static PetscErrorCode list_held(const input_set *set, const char *path, stored *held, char **names)
{
  if (set->format->hold) TRY(set->format->hold(path, held));
  return set->format->list(path, names);
}

/* Leaves *variable NULL where the file has no names. It may point into *names. */
static PetscErrorCode choose(const input_set *set, const char *path, char **names, const char **variable)
{
  *variable = set->variable;
  if (*variable || !set->format->list) return OK;
  SCOPED(stored_close) stored held = {0};
  TRY(list_held(set, path, &held, names));
  if (!set->options.vectors &&
      list_holds(*names, '\n', "Problem.A")) { /* SuiteSparse has other matrices too */
    *variable = "Problem.A";
    return OK;
  }
  SCOPED(free_scratch) char *tied = NULL;
  char flaw[400] = ""; /* of a tied variable that cannot be read */
  int best = -1, ties = 0;
  for (char *rest = *names, *name; rest && *rest && (name = strsep(&rest, "\n"));) {
    variable_facts found;
    const PetscErrorCode outcome = examine(set, path, name, &found);
    if (outcome != TIKHO_ERR_INPUT) TRY(outcome);
    if ((int)found.suitability < best) continue;
    if ((int)found.suitability > best) {
      best = (int)found.suitability, ties = 0, *variable = name, *flaw = 0;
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
  SCOPED(free_scratch) char *names = NULL;
  const char *variable;
  TRY(choose(set, path, &names, &variable));
  s->budget = set->options.budget;
  TRY(set->format->open(path, variable, s));
  TRY(stored_outline(s, outline));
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
  return append_text(text, "%s%d\n",
                     type.kind == 'f'   ? "float"
                     : type.kind == 'i' ? "int"
                                        : "uint",
                     8 * type.size);
}

static PetscErrorCode describe_variables(const input_set *set, char **text)
{
  const char *path = set->paths[0];
  SCOPED(free_scratch) char *names = NULL;
  SCOPED(stored_close) stored held = {0};
  if (set->format->list && !set->variable) TRY(list_held(set, path, &held, &names));
  variable_facts found;
  if (!names) {
    TRY(examine(set, path, set->variable, &found));
    TRY(append_text(text, "type       "));
    return describe_type(found.type, text);
  }
  TRY(append_text(text, "variables\n"));
  for (char *rest = names, *name; rest && *rest && (name = strsep(&rest, "\n"));) {
    TRY(append_text(text, "  %-24s ", name));
    const PetscErrorCode outcome = examine(set, path, name, &found);
    if (outcome == TIKHO_ERR_INPUT) {
      const char *cause = strstr(tikho_message() + strnlen(tikho_message(), strlen(path)), ": ");
      TRY(append_text(text, "%s\n", cause ? cause + 2 : tikho_message()));
      continue;
    }
    TRY(outcome);
    const input_outline *o = &found.outline;
    TRY(append_text(text, "%" PRId64 " x %" PRId64 ", ", o->m, o->n));
    if (o->storage == TIKHO_SPARSE)
      TRY(append_text(text, "sparse, %" PRId64 " stored entries, ", o->nonzeros));
    if (found.suitability == COORDINATE) TRY(append_text(text, "a coordinate, "));
    TRY(describe_type(found.type, text));
  }
  return OK;
}

PetscErrorCode binary_describe(const input_set *set, char **text)
{
  TRY(agree(set->comm, is_first_process(set->comm) ? describe_variables(set, text) : OK));
  return broadcast_buffer(set->comm, 0, text, &(int64_t){(int64_t)strlen(*text) + 1});
}
