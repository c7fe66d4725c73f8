/* The CSV files of a run. A value that does not apply is an empty field. */
#include "report/report.h"

static void print_targets(FILE *file, const run *r)
{
  const bool named = run_target_name(r, 0);
  bool tested = false, estimated = false;
  for (int64_t target = 0; target < r->result->targets; target++) {
    tested |= !isnan(r->result->choices[target].chi_squared);
    estimated |= !isnan(r->result->choices[target].noise_correlation);
  }
  fputs("target,alpha,rank,steps,residual_norm,solution_norm,dof,intercept,noise_std,converged,at_edge,error",
        file);
  if (tested) fputs(",chi_squared", file);
  if (estimated) fputs(",noise_correlation", file);
  fputs(named ? ",name\n" : "\n", file);
  for (int64_t target = 0; target < r->result->targets; target++) {
    const tikho_choice *c = &r->result->choices[target];
    const double values[] = {c->residual_norm, c->solution_norm, c->dof,     c->intercept,
                             c->noise_std,     c->converged,     c->at_edge, c->error};
    fprintf(file, "%" PRId64, target);
    output_csv_point(file, c->point);
    for (int i = 0; i < LENGTH(values); i++) output_csv_number(file, values[i]);
    if (tested) output_csv_number(file, c->chi_squared);
    if (estimated) output_csv_number(file, c->noise_correlation);
    if (named) {
      fputc(',', file);
      output_csv_text(file, run_target_name(r, target));
    }
    fputc('\n', file);
  }
}

static void print_sweep(FILE *file, const run *r)
{
  const tikho_result *result = r->result;
  fputs("target,alpha,rank,steps", file);
  for (int c = 0; c < result->column_count; c++) fprintf(file, ",%s", result->columns[c].name);
  fputc('\n', file);
  for (int64_t row = 0; row < result->swept_targets * result->point_count && !ferror(file); row++) {
    fprintf(file, "%" PRId64, row / result->point_count);
    output_csv_point(file, result->points[row % result->point_count]);
    for (int c = 0; c < result->column_count; c++) output_csv_number(file, result->columns[c].values[row]);
    fputc('\n', file);
  }
}

static void print_spectrum(FILE *file, const run *r)
{
  const tikho_result *result = r->result;
  fputs("index,sigma,amplification,beta,filter,kind\n", file);
  for (int64_t i = 0; i < result->spectrum.count; i++) {
    fprintf(file, "%" PRId64, i + 1);
    output_csv_number(file, result->spectrum.sigma[i]);
    output_csv_number(file, 1 / result->spectrum.sigma[i]);
    output_csv_number(file, result->spectrum.beta[i]);
    output_csv_number(file, result->spectrum.filter ? result->spectrum.filter[i] : NAN);
    fputs(result->spectrum.ritz ? ",ritz\n" : ",singular\n", file);
  }
}

static void print_groups(FILE *file, const run *r)
{
  fputs("target,label,rows,error,chi_squared,weight\n", file);
  for (const tikho_group *g = r->result->groups; g < r->result->groups + r->result->group_count; g++) {
    const double values[] = {(double)g->rows, g->error, g->chi_squared, g->weight};
    fprintf(file, "%" PRId64, g->target);
    if (r->group_names) {
      fputc(',', file);
      output_csv_text(file, r->group_names[(int64_t)g->label]);
    } else {
      output_csv_number(file, g->label);
    }
    for (int i = 0; i < LENGTH(values); i++) output_csv_number(file, values[i]);
    fputc('\n', file);
  }
}

static void print_table(FILE *file, const tikho_table *t)
{
  for (int64_t c = 0; c < t->columns; c++) fprintf(file, "%s%s", c ? "," : "", t->names[c]);
  fputc('\n', file);
  for (const double *row = t->values; row < t->values + t->rows * t->columns; row += t->columns) {
    fprintf(file, "%.17g", row[0]);
    for (int64_t c = 1; c < t->columns; c++) output_csv_number(file, row[c]);
    fputc('\n', file);
  }
}

static void print_variances(FILE *file, const run *r)
{
  print_table(file, &r->result->variances);
}

static void print_score_map(FILE *file, const run *r)
{
  print_table(file, &r->result->score_map);
}

static void print_headings(FILE *file, const run *r)
{
  const int64_t targets = r->result->targets;
  fputs("name", file);
  for (int64_t target = 0; target < targets; target++) {
    fputc(',', file);
    output_csv_text(file, targets > 1 ? run_target_name(r, target) : "value");
  }
  fputs(r->problem->intercept ? "\n(intercept)" : "", file);
  for (int64_t target = 0; r->problem->intercept && target < targets; target++)
    output_csv_number(file, r->result->choices[target].intercept);
  fputc('\n', file);
}

/* Each process prints its own rows of x. */
static PetscErrorCode print_coefficients(const void *context, FILE *file)
{
  const run *r = context;
  const tikho_array *x = &r->result->x;
  if (is_first_process(r->comm)) print_headings(file, r);
  for (int64_t i = 0; i < x->count; i++) {
    output_csv_text(file, run_column_name(r, x->first + i));
    for (int64_t target = 0; target < x->columns; target++)
      output_csv_number(file, x->values[i * x->columns + target]);
    fputc('\n', file);
  }
  return OK;
}

static PetscErrorCode print_file(const run *r, const char *path, void (*print)(FILE *, const run *))
{
  FILE *file;
  TRY(output_open(path, "w", &file));
  print(file, r);
  return output_close(path, file);
}

/* From process 0. */
static PetscErrorCode write_table(const run *r, const char *path, void (*print)(FILE *, const run *))
{
  return agree(r->comm, is_first_process(r->comm) ? print_file(r, path, print) : OK);
}

PetscErrorCode report_tables(const run *r, folder *f)
{
  TRY(write_table(r, folder_stage(f, "sweep.csv"), print_sweep));
  if (r->result->choices) TRY(write_table(r, folder_stage(f, "targets.csv"), print_targets));
  if (r->result->spectrum.count) TRY(write_table(r, folder_stage(f, "spectrum.csv"), print_spectrum));
  if (r->result->group_count) TRY(write_table(r, folder_stage(f, "groups.csv"), print_groups));
  if (r->result->variances.rows) TRY(write_table(r, folder_stage(f, "variances.csv"), print_variances));
  if (r->result->score_map.rows) TRY(write_table(r, folder_stage(f, "score_map.csv"), print_score_map));
  if (!r->result->choices || !run_column_name(r, 0)) return OK;
  OPEN_WRITER(w, r->comm, folder_stage(f, "coefficients.csv"));
  TRY(writer_text(&w, print_coefficients, r));
  return writer_close(&w);
}
