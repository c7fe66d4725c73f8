/* The CSV files of a run, which process 0 writes. A value that does not apply is an empty field. */
#include "io/output.h"
#include "report/report.h"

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
    output_csv_point(file, c->point);
    for (int i = 0; i < LENGTH(values); i++) output_csv_number(file, values[i]);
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

/* All of x must be on this process. */
static void print_coefficients(FILE *file, const run *r)
{
  const double *x = r->result->x.values;
  const int64_t targets = r->result->targets;
  fputs("name", file);
  for (int64_t target = 0; target < targets; target++) {
    fputc(',', file);
    output_csv_text(file, targets > 1 ? run_target_name(r, target) : "value");
  }
  if (r->problem->intercept) {
    fputs("\n(intercept)", file);
    for (int64_t target = 0; target < targets; target++)
      output_csv_number(file, r->result->choices[target].intercept);
  }
  for (int64_t column = 0; column < r->result->n; column++) {
    fputc('\n', file);
    output_csv_text(file, run_column_name(r, column));
    for (int64_t target = 0; target < targets; target++)
      output_csv_number(file, x[column * targets + target]);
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

static PetscErrorCode write_tables(const run *r, folder *f, bool named)
{
  TRY(write_table(r, f, "sweep.csv", print_sweep));
  if (r->result->choices) TRY(write_table(r, f, "targets.csv", print_targets));
  if (r->result->spectrum.count) TRY(write_table(r, f, "spectrum.csv", print_spectrum));
  return named ? write_table(r, f, "coefficients.csv", print_coefficients) : OK;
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
  const bool named = r->result->choices && run_column_name(r, 0);
  if (named) TRY(gather_on_first(r->comm, &r->result->x, &x));
  tikho_result result = *r->result;
  run gathered = *r;
  result.x = block_as_array(&x);
  gathered.result = &result;
  return agree(r->comm, is_first_process(r->comm) ? write_tables(&gathered, f, named) : OK);
}
