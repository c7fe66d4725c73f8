/* The few lines that a run prints when it has finished. */
#include "report/report.h"

enum { TARGETS_SHOWN = 5, COLUMNS_SHOWN = 30 };

static void print_point(tikho_point point)
{
  if (point.steps != TIKHO_UNSET) {
    printf("%" PRId64 " steps", point.steps);
    return;
  }
  const bool ranked = point.rank != TIKHO_UNSET;
  if (point.alpha > 0 || !ranked) printf("alpha %.4g%s", point.alpha, ranked ? " and " : "");
  if (ranked) printf("rank %" PRId64, point.rank);
}

static void print_known(const char *name, double value)
{
  if (!isnan(value)) printf(", %s %.4g", name, value);
}

const char *report_storage(tikho_storage storage)
{
  static const char *const names[] = {[TIKHO_DENSE] = "dense",
                                      [TIKHO_SPARSE] = "sparse",
                                      [TIKHO_STREAMED] = "dense, streamed",
                                      [TIKHO_MATRIX_FREE] = "matrix-free"};
  return names[storage];
}

static void print_lengths(const char *name, int axes, const double *lengths)
{
  for (int a = 0; a < axes; a++) printf("%s%g", a ? " x " : name, lengths[a]);
}

static bool has_differences(const tikho_problem *p)
{
  for (int t = 0; t < p->penalty_terms; t++) {
    const named_penalty *named = penalty_named(p->penalty[t].name);
    if (named && named->least_axis > 1) return true;
  }
  return false;
}

static void print_geometry(const run *r)
{
  const geometry *g = r->geometry;
  if (!r->squares && !g->masked && !has_differences(r->problem)) return;
  printf("shape    %s", g->axes == 1 ? "one line of " : "");
  for (int a = 0; a < g->axes; a++) printf("%s%" PRId64, a ? " x " : "", g->shape[a]);
  printf(" cells");
  if (g->masked) printf(", of which the mask keeps %" PRId64, g->unknowns - g->outside.count);
  if (r->problem->spacing[0] > 0) print_lengths(", spacing ", g->axes, g->spacing);
  if (r->squares) print_lengths(", checkerboard squares of ", g->axes, r->squares);
  puts(r->problem->shape[0] ? "" : "; for a map or a volume, give --shape or --mask");
}

static void print_unpenalised(const run *r)
{
  const int64_t count = r->problem->unpenalized_count;
  for (int64_t u = 0; u < min64(count, COLUMNS_SHOWN); u++) {
    const int64_t column = r->problem->unpenalized[u];
    fputs(u ? ", " : "free     unpenalised: ", stdout);
    if (run_column_name(r, column))
      fputs(run_column_name(r, column), stdout);
    else
      printf("%s%" PRId64, u ? "" : "column ", column + 1);
  }
  if (count) puts(count > COLUMNS_SHOWN ? ", ..." : "");
}

static void print_input(const run *r)
{
  const tikho_result *result = r->result;
  printf("problem  %s: %" PRId64 " x %" PRId64 ", %s", r->title, result->m, result->n,
         report_storage(r->problem->A->storage));
  if (result->targets > 1) printf(", %" PRId64 " targets", result->targets);
  if (r->problem->intercept) printf(", with an intercept");
  const int64_t covariates = result->covariates.rows;
  if (covariates)
    printf("%s %" PRId64 " covariate%s", r->problem->intercept ? " and" : ", with", covariates,
           covariates > 1 ? "s" : "");
  putchar('\n');

  if (run_column_name(r, 0)) {
    printf("columns  ");
    for (int64_t i = 0; i < min64(result->n, COLUMNS_SHOWN); i++)
      printf("%s%s", i ? ", " : "", run_column_name(r, i));
    if (result->n > COLUMNS_SHOWN) printf(", ..., %s", run_column_name(r, result->n - 1));
    putchar('\n');
  }
  print_unpenalised(r);
  print_geometry(r);
  report_notes(r->notes);
}

void report_notes(const char *notes)
{
  for (int length; notes && *notes; notes += length + (notes[length] == '\n')) {
    length = (int)strcspn(notes, "\n");
    printf("note     %.*s\n", length, notes);
  }
}

static void print_choice(const run *r, int64_t target)
{
  const tikho_result *result = r->result;
  const tikho_choice *c = &result->choices[target];
  printf(result->point_count > 1 ? "chosen   " : "solved   ");
  if (run_target_name(r, target))
    printf("%s: ", run_target_name(r, target));
  else if (result->targets > 1)
    printf("target %" PRId64 ": ", target);
  if (result_has_own_alphas(result))
    printf("its own alphas, by %s", result->plan.rule);
  else
    print_point(c->point);
  if (result->point_count > 1)
    printf(", by %s, of %" PRId64 " grid points", result->plan.rule, result->point_count);
  puts(c->converged ? "" : "; NOT CONVERGED");

  printf("fit      residual norm %.7g, solution norm %.7g", c->residual_norm, c->solution_norm);
  print_known("dof", c->dof);
  print_known("noise", c->noise_std);
  if (c->noise_correlation > 0) print_known("correlation", c->noise_correlation);
  print_known("error", c->error);
  putchar('\n');
  if (!isnan(c->chi_squared)) printf("misfit   chi-squared %.4g per degree of freedom\n", c->chi_squared);

  for (int i = 0; result->targets == 1 && i < c->pick_count; i++) {
    printf("%-9s%-12s", i ? "" : "others", c->picks[i].rule);
    print_point(c->picks[i].point);
    putchar('\n');
  }
}

static void print_choices(const run *r)
{
  const tikho_result *result = r->result;
  if (!result->choices) {
    printf("swept    %" PRId64 " grid points and chose none: see sweep.csv\n", result->point_count);
    return;
  }
  for (int64_t target = 0; target < min64(result->targets, TARGETS_SHOWN); target++) print_choice(r, target);
  if (result->targets <= TARGETS_SHOWN) return;
  printf("         and %" PRId64 " more in targets.csv\n", result->targets - TARGETS_SHOWN);
}

static void print_weights(const tikho_result *result)
{
  for (int t = 0; t < result->penalty_terms; t++)
    printf("%s%.4g", t ? ", " : "weights  ", result->penalty_weights[t]);
  if (result->penalty_terms) puts(result->score_map.rows ? "; score_map.csv has the others' scores" : "");
  if (result->alphas.columns)
    printf("groups   alphas.npy has the alphas of %" PRId64 " groups of columns\n", result->alphas.rows);
  const tikho_table *v = &result->variances;
  for (int64_t i = 0; result->targets == 1 && i < v->rows; i++) {
    const double *row = v->values + i * v->columns; /* target, term, variance, standard error */
    printf(i ? "         term %-7.0f" : "variance noise       ", row[1]);
    printf("%.4g +- %.2g\n", row[2], row[3]);
  }
}

void report_terminal(const run *r, const folder *f)
{
  const tikho_result *result = r->result;
  print_input(r);
  printf("method   %s: %s\n", result->plan.method, result->plan.reason);
  print_choices(r);
  print_weights(result);
  for (int i = 0; i < result->warning_count; i++) printf("warning  %s\n", result->warnings[i].text);

  const int processes = r->problem->A->rows->processes;
  printf("cost     %.2f s on %d process%s, at most %.0f MiB each", r->seconds.total, processes,
         processes > 1 ? "es" : "", r->peak_bytes / MEBIBYTE);
  if (result->iterations) printf(", %" PRId64 " iterations", result->iterations);
  putchar('\n');
  printf("results  %s; open %s/report.html\n", f->path, f->path);
}
