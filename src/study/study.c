#include "study/study.h"

#include "io/format.h"
#include "store/store.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

static const char JOURNAL_HEADER[] =
    "case,problem,size,method,rule,draw,processes,status,message,"
    "route,m,n,iterations,alpha,rank,steps,residual_norm,dof,error,best_error,"
    "read_seconds,reduce_seconds,sweep_seconds,expand_seconds,solve_seconds,peak_memory_mb";
enum { RESULT_FIELDS = 17 };

study_case study_case_at(const study *s, int64_t index)
{
  study_case c = {.index = index, .draw = index % s->draws};
  index /= s->draws;
  for (int f = FACTORS - 1; f >= 0; index /= s->lists[f--].count)
    c.names[f] = s->lists[f].names[index % s->lists[f].count];
  return c;
}

static PetscErrorCode write_rows(const char *path, int64_t count, const char *const *rows)
{
  FILE *file;
  TRY(output_open(path, "w", &file));
  fprintf(file, "%s\n", JOURNAL_HEADER);
  for (int64_t i = 0; i < count; i++) fprintf(file, "%s\n", rows[i]);
  return output_close(path, file);
}

/* The first group's file is bench.partial.csv, the second's bench.partial.1.csv, and so on. */
static file_path journal_of(const study *s, int64_t group)
{
  file_path path;
  if (group)
    snprintf(path.text, sizeof path.text, "%.*s.%" PRId64 ".csv", PATH_MAX * 3 / 4, s->stem, group);
  else
    snprintf(path.text, sizeof path.text, "%.*s.csv", PATH_MAX * 3 / 4, s->stem);
  return path;
}

static bool has_journal(const study *s, int64_t group)
{
  return access(journal_of(s, group).text, F_OK) == 0;
}

/* Files are emptied in place, since another node may remember which file a name stands for. */
static PetscErrorCode empty_journals(const study *s)
{
  for (int64_t group = 0; !group || has_journal(s, group); group++)
    TRY(write_rows(journal_of(s, group).text, 0, NULL));
  return OK;
}

/* A file without a whole header was being made when its job was killed. */
static PetscErrorCode add_journals(const study *s, int64_t groups)
{
  for (int64_t group = 1; group < groups || has_journal(s, group); group++) {
    struct stat status;
    const file_path path = journal_of(s, group);
    if (stat(path.text, &status) != 0 || status.st_size < (off_t)sizeof JOURNAL_HEADER)
      TRY(write_rows(path.text, 0, NULL));
  }
  return OK;
}

PetscErrorCode study_open(study *s, const folder *f, uint64_t fingerprint, bool resume)
{
  s->stem = f->checkpoint;
  store *file = NULL;
  if (resume) TRY(store_open(f->comm, f->checkpoint, &file));
  if (file) {
    const bool inputs_unknown = f->inputs && store_version(file) == 1; /* release 0.1.0 left them out */
    const PetscErrorCode same = store_require(file, inputs_unknown ? fingerprint : fingerprint + f->inputs);
    if (!same && inputs_unknown && is_first_process(f->comm))
      fprintf(stderr, "warning: this study was begun by tikho 0.1.0, so it cannot be told whether the input "
                      "files have changed; if they have, use --overwrite without --resume\n");
    TRY(store_destroy(&file));
    return same;
  }

  TRY(agree(f->comm, is_first_process(f->comm) ? empty_journals(s) : OK));
  TRY(store_create(f->comm, f->checkpoint, fingerprint + f->inputs, &file));
  const PetscErrorCode outcome = store_commit(file);
  TRY(store_destroy(&file));
  return outcome;
}

/* On one line, whatever the text holds. */
static void write_text(FILE *file, const char *text)
{
  char line[1024];
  snprintf(line, sizeof line, "%s", text ? text : "");
  for (char *c = line; (c = strpbrk(c, "\r\n"));) *c = ' ';
  fputc(',', file);
  output_csv_text(file, line);
}

/* The least error of the first target over the grid. */
static double best_error(const tikho_result *result)
{
  double best = NAN;
  for (int c = 0; c < result->column_count; c++)
    if (!strcmp(result->columns[c].name, "error"))
      for (int64_t p = 0; p < result->point_count; p++) best = fmin(best, result->columns[c].values[p]);
  return best;
}

static void write_results(FILE *file, const run *r)
{
  static const tikho_choice none = {
      {NAN, TIKHO_UNSET, TIKHO_UNSET}, .residual_norm = NAN, .dof = NAN, .error = NAN, .converged = true};
  const tikho_result *result = r->result;
  const tikho_choice *c = result->choices ? result->choices : &none;
  fprintf(file, ",%s,,%s,%" PRId64 ",%" PRId64 ",%" PRId64, c->converged ? "ok" : "unconverged",
          result->plan.method, result->m, result->n, result->iterations);
  output_csv_point(file, c->point);
  const double fit[] = {c->residual_norm, c->dof, c->error, best_error(result)};
  const double costs[] = {r->seconds.read,
                          result->seconds.reduce,
                          result->seconds.sweep,
                          result->seconds.expand,
                          r->seconds.total - r->seconds.read,
                          r->peak_bytes / MEBIBYTE};
  for (int i = 0; i < LENGTH(fit); i++) output_csv_number(file, fit[i]);
  for (int i = 0; i < LENGTH(costs); i++) output_csv_number(file, costs[i]);
}

static void write_refusal(FILE *file)
{
  fputs(",refused", file);
  write_text(file, tikho_message());
  for (int i = 0; i < RESULT_FIELDS; i++) fputc(',', file);
}

PetscErrorCode study_append(const study *s, int64_t group, const study_case *c, int processes, const run *r)
{
  char buffer[1 << 14]; /* holds any row, which so leaves in one write */
  const file_path path = journal_of(s, group);
  FILE *file;
  TRY(output_open(path.text, "a", &file));
  setvbuf(file, buffer, _IOFBF, sizeof buffer);
  fprintf(file, "%" PRId64, c->index);
  write_text(file, c->names[PROBLEMS] ? c->names[PROBLEMS] : s->input);
  write_text(file, c->names[SIZES]);
  write_text(file, c->names[METHODS] ? c->names[METHODS] : "auto");
  write_text(file, c->names[RULES] ? c->names[RULES] : "auto");
  fprintf(file, ",%" PRId64 ",%d", c->draw, processes);
  if (r)
    write_results(file, r);
  else
    write_refusal(file);
  fputc('\n', file);
  return output_close(path.text, file);
}

/* Points rows[i] at the line of case i in *text, if it has one. Cuts off the half line that a killed job may
 * have left. */
static PetscErrorCode read_journal(const study *s, const char *path, char **text, const char **rows)
{
  int64_t size;
  TRY(file_size(path, &size));
  NEW(*text, size + 1);
  SCOPED(file_close) FILE *file = fopen(path, "r");
  if (!file || (size && !fread(*text, (size_t)size, 1, file)))
    return refuse("cannot read %s: %s", path, strerror(errno));
  char *rest = *text;
  const char *line = strsep(&rest, "\n");
  if (!rest || strcmp(line, JOURNAL_HEADER) != 0)
    return refuse("%s is damaged: its header has changed", path);
  for (int64_t number = 2; (line = strsep(&rest, "\n")) && rest; number++) {
    char *end;
    const int64_t index = strtoll(line, &end, 10);
    if (end == line || *end != ',' || index < 0 || index >= s->cases || rows[index])
      return refuse("%s is damaged at line %" PRId64, path, number);
    rows[index] = line;
  }
  return truncate(path, line - *text) == 0 ? OK : refuse_to_write(path);
}

/* The texts of all the groups' files. */
typedef struct {
  int64_t count;
  char **texts;
} journals;

static void journals_destroy(journals *j)
{
  while (j->count) free_scratch(&j->texts[--j->count]);
  free_scratch(&j->texts);
}

static PetscErrorCode read_rows(const study *s, journals *out, const char **rows)
{
  int64_t count = 1;
  while (has_journal(s, count)) count++;
  NEW(out->texts, count);
  out->count = count;
  for (int64_t group = 0; group < count; group++)
    TRY(read_journal(s, journal_of(s, group).text, &out->texts[group], rows));
  return OK;
}

PetscErrorCode study_pending(MPI_Comm comm, const study *s, int64_t groups, int64_t *pending, int64_t *count)
{
  SCOPED(journals_destroy) journals text = {0};
  SCRATCH(const char *, rows, s->cases);
  TRY(agree(comm, is_first_process(comm) ? add_journals(s, groups) : OK));
  TRY(agree(comm, is_first_process(comm) ? read_rows(s, &text, rows) : OK));
  *count = 0;
  for (int64_t i = 0; i < s->cases; i++)
    if (!rows[i]) pending[(*count)++] = i;
  TRY(broadcast_bytes(comm, count, sizeof *count));
  return broadcast_bytes(comm, pending, *count * (int64_t)sizeof *pending);
}

PetscErrorCode study_report(const study *s, folder *f)
{
  SCOPED(journals_destroy) journals text = {0};
  SCRATCH(const char *, rows, s->cases);
  TRY(read_rows(s, &text, rows));
  json_auto_t *page = json_pack("{so s[s]}", "command", json_text(s->command), "lines", JOURNAL_HEADER);
  for (int64_t i = 0; i < s->cases; i++) {
    if (!rows[i])
      return refuse("%s has lost the row of case %" PRId64 "; --resume solves it again",
                    journal_of(s, 0).text, i);
    json_array_append_new(json_object_get(page, "lines"), json_text(rows[i]));
  }
  TRY(write_rows(folder_stage(f, "bench.csv"), s->cases, rows));
  return page_write(folder_stage(f, "report.html"), "showStudy", page);
}
