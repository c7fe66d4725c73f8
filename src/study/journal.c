#include "study/journal.h"

#include "io/format.h"
#include "io/output.h"
#include "report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

const char JOURNAL_HEADER[] =
    "case,problem,size,method,rule,draw,processes,status,message,"
    "route,m,n,iterations,alpha,rank,steps,residual_norm,dof,error,best_error,"
    "read_seconds,reduce_seconds,sweep_seconds,expand_seconds,solve_seconds,peak_memory_mb";
enum { RESULT_FIELDS = 17 };

PetscErrorCode journal_create(const char *path)
{
  FILE *file = fopen(path, "w");
  if (!file) return refuse_to_write(path);
  fprintf(file, "%s\n", JOURNAL_HEADER);
  return close_written(file, path);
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

PetscErrorCode journal_append(const char *path, const study *s, const study_case *c, int processes,
                              const run *r)
{
  char buffer[1 << 14]; /* holds any row, which so leaves in one write */
  FILE *file = fopen(path, "a");
  if (!file) return refuse_to_write(path);
  setvbuf(file, buffer, _IOFBF, sizeof buffer);
  /* Appending is not atomic on NFS, which has locks; the file systems that lack them append atomically. */
  while (fcntl(fileno(file), F_SETLKW, &(struct flock){.l_type = F_WRLCK}) != 0 && errno == EINTR) continue;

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
  return close_written(file, path);
}

PetscErrorCode journal_read(const char *path, int64_t cases, journal *out)
{
  SCOPED(file_close) FILE *file = fopen(path, "r");
  if (!file || (getdelim(&out->text, &(size_t){0}, '\0', file) < 0 && ferror(file)))
    return refuse("cannot read %s: %s", path, strerror(errno));
  NEW(out->rows, cases);
  char *rest = ftello(file) > 0 ? out->text : NULL;
  const char *line = strsep(&rest, "\n");
  if (!rest || strcmp(line, JOURNAL_HEADER) != 0)
    return refuse("%s is damaged: its header has changed", path);
  for (int64_t number = 2; (line = strsep(&rest, "\n")) && rest; number++) {
    char *end;
    const int64_t index = strtoll(line, &end, 10);
    if (end == line || *end != ',' || index < 0 || index >= cases || out->rows[index])
      return refuse("%s is damaged at line %" PRId64, path, number);
    out->rows[index] = line;
  }
  return truncate(path, line - out->text) == 0 ? OK : refuse_to_write(path);
}

void journal_destroy(journal *j)
{
  free(j->text);
  (void)PetscFree(j->rows);
}
