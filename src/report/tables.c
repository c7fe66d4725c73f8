/* The CSV files of a run, which process 0 writes. A value that does not apply is an empty field. */
#include "io/output.h"
#include "report/report.h"

/* Each starts a new field. */
static void put_number(FILE *file, double value)
{
  fputc(',', file);
  if (!isnan(value)) output_number(file, value);
}

static void put_point(FILE *file, tikho_point point)
{
  put_number(file, point.alpha);
  put_number(file, point.rank == TIKHO_UNSET ? NAN : (double)point.rank);
  put_number(file, point.steps == TIKHO_UNSET ? NAN : (double)point.steps);
}

static void print_targets(FILE *file, const run *r)
{
  const bool named = run_target_name(r, 0);
  fputs("target,alpha,rank,steps,residual_norm,solution_norm,dof,intercept,noise_std,converged,at_edge,error",
        file);
  fputs(named ? ",name\n" : "\n", file);
  for (int64_t target = 0; target < r->result->targets; target++) {
    const tikho_choice *c = &r->result->choices[target];
    const double values[] = {c->residual_norm, c->solution_norm, c->dof,     c->intercept,
                             c->noise_std,     c->converged,     c->at_edge, c->error};
    fprintf(file, "%" PRId64, target);
    put_point(file, c->point);
    for (int i = 0; i < LENGTH(values); i++) put_number(file, values[i]);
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
    put_point(file, result->points[row % result->point_count]);
    for (int c = 0; c < result->column_count; c++) put_number(file, result->columns[c].values[row]);
    fputc('\n', file);
  }
}

static void print_spectrum(FILE *file, const run *r)
{
  const tikho_result *result = r->result;
  fputs("index,sigma,amplification,beta,filter,kind\n", file);
  for (int64_t i = 0; i < result->spectrum.count; i++) {
    fprintf(file, "%" PRId64, i + 1);
    put_number(file, result->spectrum.sigma[i]);
    put_number(file, 1 / result->spectrum.sigma[i]);
    put_number(file, result->spectrum.beta[i]);
    put_number(file, result->spectrum.filter ? result->spectrum.filter[i] : NAN);
    fputs(result->spectrum.ritz ? ",ritz\n" : ",singular\n", file);
  }
}

static void print_coefficients(FILE *file, const run *r, const double *x)
{
  const int64_t targets = r->result->targets;
  fputs("name", file);
  for (int64_t target = 0; target < targets; target++) {
    fputc(',', file);
    output_csv_text(file, targets > 1 ? run_target_name(r, target) : "value");
  }
  if (r->problem->intercept) {
    fputs("\n(intercept)", file);
    for (int64_t target = 0; target < targets; target++)
      put_number(file, r->result->choices[target].intercept);
  }
  for (int64_t column = 0; column < r->result->n; column++) {
    fputc('\n', file);
    output_csv_text(file, run_feature_name(r, column));
    for (int64_t target = 0; target < targets; target++) put_number(file, x[column * targets + target]);
  }
  fputc('\n', file);
}

static PetscErrorCode write_table(const run *r, folder *f, const char *name,
                                  void (*print)(FILE *, const run *))
{
  const char *path = folder_stage(f, name);
  FILE *file = fopen(path, "w");
  if (!file) return refuse_to_write(path);
  print(file, r);
  return close_written(file, path);
}

static PetscErrorCode write_tables(const run *r, folder *f, const double *x)
{
  TRY(write_table(r, f, "sweep.csv", print_sweep));
  if (r->result->choices) TRY(write_table(r, f, "targets.csv", print_targets));
  if (r->result->spectrum.count) TRY(write_table(r, f, "spectrum.csv", print_spectrum));
  if (!x) return OK;
  const char *path = folder_stage(f, "coefficients.csv");
  FILE *file = fopen(path, "w");
  if (!file) return refuse_to_write(path);
  print_coefficients(file, r, x);
  return close_written(file, path);
}

static PetscErrorCode gather_on_first(MPI_Comm comm, const tikho_array *array, block *out)
{
  SCOPED(layout_destroy) layout *spread = NULL;
  SCOPED(layout_destroy) layout *first = NULL;
  TRY(layout_from_count(comm, array->count, &spread));
  TRY(layout_from_count(comm, is_first_process(comm) ? array->rows : 0, &first));
  return block_move(&(block){spread, array->columns, (double *)array->values}, first, out);
}

PetscErrorCode report_tables(const run *r, folder *f)
{
  EMPTY_BLOCK(x);
  if (r->result->choices && run_feature_name(r, 0)) TRY(gather_on_first(r->comm, &r->result->x, &x));
  return agree(r->comm, is_first_process(r->comm) ? write_tables(r, f, x.values) : OK);
}
