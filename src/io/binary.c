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

static PetscErrorCode inspect(const input_set *set, const char *path, const char *variable,
                              input_outline *outline, element *type)
{
  SCOPED(stored_close) stored s = {0};
  TRY(set->format->open(path, variable, &s));
  if (type) *type = s.values.type;
  return stored_outline(&s, outline);
}

/* How well a variable answers to a name without one: by the kind asked for, else by being all there is. */
static int merit(const input_set *set, const input_outline *o)
{
  const bool scalar = o->m == 1 && o->n == 1, vector = o->m == 1 || o->n == 1;
  if (!o->m || !o->n) return 0;
  if (scalar) return 1;
  return vector == set->options.vectors ? 3 : 2;
}

static bool lists(const char *names, const char *line)
{
  const char *at = strstr(names, line);
  return at && (at == names || at[-1] == '\n');
}

/* Leaves *variable NULL where the file has no names. It may point into *names. */
static PetscErrorCode choose(const input_set *set, const char *path, char **names, const char **variable)
{
  *variable = set->variable;
  if (*variable || !set->format->list) return OK;
  TRY(set->format->list(path, names));
  if (!set->options.vectors && *names &&
      lists(*names, "Problem.A\n")) { /* SuiteSparse keeps other matrices too */
    *variable = "Problem.A";
    return OK;
  }
  SCOPED(free_scratch) char *rivals = NULL;
  int best = -1, ties = 0;
  for (char *rest = *names, *name; rest && *rest && (name = strsep(&rest, "\n"));) {
    input_outline outline;
    const PetscErrorCode outcome = inspect(set, path, name, &outline, NULL);
    if (outcome != TIKHO_ERR_INPUT) TRY(outcome);
    const int score = outcome ? 0 : merit(set, &outline);
    if (score > best) {
      best = score, ties = 0, *variable = name;
      FREE(rivals);
    }
    if (score == best && ties++ < 20) TRY(append_text(&rivals, "%s%s", rivals ? ", " : "", name));
  }
  if (ties < 2 || !best) return OK; /* opening an unusable variable tells what is wrong with it */
  return refuse("%s: holds %s%s; name one, as in %s:%s", path, rivals, ties > 20 ? " and more" : "", path,
                *variable);
}

static PetscErrorCode open_chosen(const input_set *set, const char *path, stored *s, input_outline *outline)
{
  SCOPED(free_scratch) char *names = NULL;
  const char *variable;
  TRY(choose(set, path, &names, &variable));
  TRY(set->format->open(path, variable, s));
  TRY(stored_outline(s, outline));
  if (!set->format->one_reader) return OK;
  outline->streamable = false;
  outline->load_bytes += (outline->storage == TIKHO_DENSE ? 8 : 12) * (double)outline->nonzeros;
  return OK;
}

static PetscErrorCode read_file(MPI_Comm comm, const input_set *set, const char *path, input_outline *outline,
                                portion *rows)
{
  int process;
  TRY_MPI(MPI_Comm_rank(comm, &process));
  const bool alone = !rows || set->format->one_reader, reading = !alone || !process;
  SCOPED(stored_close) stored s = {0};
  TRY(agree(comm, reading ? open_chosen(set, path, &s, outline) : OK));
  TRY_MPI(MPI_Bcast(outline, sizeof *outline, MPI_BYTE, 0, comm));
  if (!rows) return OK;
  TRY(check_memory(comm, path, outline->load_bytes));
  return agree(comm, reading
                         ? stored_read(alone ? PETSC_COMM_SELF : comm, &s, set->options.allow_infinite, rows)
                         : OK);
}

PetscErrorCode binary_read(const input_set *set, input_outline *outline, portion *rows)
{
  return shards_stack(set, read_file, outline, rows, NULL);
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
  if (set->format->list && !set->variable) TRY(set->format->list(path, &names));
  input_outline o;
  element type;
  if (!names) {
    TRY(inspect(set, path, set->variable, &o, &type));
    TRY(append_text(text, "type       "));
    return describe_type(type, text);
  }
  TRY(append_text(text, "variables\n"));
  for (char *rest = names, *name; rest && *rest && (name = strsep(&rest, "\n"));) {
    TRY(append_text(text, "  %-24s ", name));
    const PetscErrorCode outcome = inspect(set, path, name, &o, &type);
    if (outcome == TIKHO_ERR_INPUT) {
      const char *cause = strstr(tikho_message() + strnlen(tikho_message(), strlen(path)), ": ");
      TRY(append_text(text, "%s\n", cause ? cause + 2 : tikho_message()));
      continue;
    }
    TRY(outcome);
    TRY(append_text(text, "%" PRId64 " x %" PRId64 ", ", o.m, o.n));
    if (o.storage == TIKHO_SPARSE) TRY(append_text(text, "sparse, %" PRId64 " nonzeros, ", o.nonzeros));
    TRY(describe_type(type, text));
  }
  return OK;
}

PetscErrorCode binary_describe(const input_set *set, char **text)
{
  int process;
  TRY_MPI(MPI_Comm_rank(set->comm, &process));
  TRY(agree(set->comm, process ? OK : describe_variables(set, text)));
  int size = (int)strlen(*text) + 1;
  TRY_MPI(MPI_Bcast(&size, 1, MPI_INT, 0, set->comm));
  RESIZE(*text, size);
  TRY_MPI(MPI_Bcast(*text, size, MPI_CHAR, 0, set->comm));
  return OK;
}

/* Only one shard is open at a time. */
typedef struct {
  input_set set;
  double *heights;
  int64_t n, shard, shard_first; /* the current shard, and its first row */
  stored open;
} stream;

static PetscErrorCode stream_seek(stream *s, int64_t row)
{
  const int64_t before = s->shard;
  while (row < s->shard_first) s->shard_first -= (int64_t)s->heights[--s->shard];
  while (row >= s->shard_first + (int64_t)s->heights[s->shard])
    s->shard_first += (int64_t)s->heights[s->shard++];
  if (s->shard == before && s->open.values.read) return OK;
  stored_close(&s->open);
  const char *path = s->set.paths[s->shard];
  input_outline o;
  PetscErrorCode outcome = open_chosen(&s->set, path, &s->open, &o);
  if (!outcome && (!o.streamable || o.m != (int64_t)s->heights[s->shard] || o.n != s->n))
    outcome = refuse("%s: changed while it was being read", path);
  if (outcome) stored_close(&s->open);
  return outcome;
}

static PetscErrorCode stream_rows(void *context, int64_t first, int64_t count, double *rows)
{
  stream *s = context;
  for (int64_t done = 0, piece; done < count; done += piece) {
    TRY(stream_seek(s, first + done));
    const int64_t row = first + done - s->shard_first;
    piece = min64(count - done, s->open.values.m - row);
    TRY(array_read_rows(&s->open.values, row, piece, s->set.options.allow_infinite, rows + done * s->n));
  }
  return OK;
}

static PetscErrorCode stream_destroy(void *context)
{
  stream *s = context;
  stored_close(&s->open);
  input_set_destroy(&s->set);
  FREE(s->heights);
  FREE(s);
  return OK;
}

PetscErrorCode binary_stream(const input_set *set, matrix **out)
{
  input_outline outline = {0};
  SCRATCH(double, heights, set->count);
  TRY(shards_stack(set, read_file, &outline, NULL, heights));
  stream *s;
  NEW(s, 1);
  s->heights = heights, s->n = outline.n;
  heights = NULL;
  TRY(input_set_copy(set, &s->set));
  EVEN_LAYOUT(rows, set->comm, outline.m);
  return matrix_from_source(rows, outline.n, (row_source){stream_rows, stream_destroy, s}, out);
}
