/* The arrays of a run. */
#include "report/report.h"

static const char *const RUN_FILES[] = {"x.npy",
                                        "x.mtx",
                                        "x.csv",
                                        "x.petsc",
                                        "x.h5",
                                        "intercept.npy",
                                        "covariates.npy",
                                        "residual.npy",
                                        "x_std.npy",
                                        "x_std_error.npy",
                                        "resolution.npy",
                                        "resolution_error.npy",
                                        "recovered.npy",
                                        "ensemble.npy",
                                        "ensemble_std.npy",
                                        "path.npy",
                                        "targets.csv",
                                        "sweep.csv",
                                        "spectrum.csv",
                                        "groups.csv",
                                        "alphas.npy",
                                        "variances.csv",
                                        "score_map.csv",
                                        "coefficients.csv",
                                        "report.html",
                                        NULL};
const folder_kind RUN_FOLDER = {"summary.json", RUN_FILES, "checkpoint.tikho"};

static PetscErrorCode write_array(const run *r, folder *f, const char *stem, const char *format,
                                  const tikho_array *array)
{
  if (!array->columns) return OK;
  char name[64];
  const char *extension;
  TRY(output_extension(format, NULL, &extension));
  snprintf(name, sizeof name, "%s.%s", stem, extension);
  return output_array(r->comm, folder_stage(f, name), format, array, true,
                      r->table ? r->table->target_names : NULL);
}

static PetscErrorCode write_intercepts(const run *r, folder *f)
{
  EVEN_LAYOUT(targets, r->comm, r->result->targets);
  SCRATCH_BLOCK(intercepts, targets, 1);
  for (int64_t i = 0; i < targets->count; i++)
    intercepts.values[i] = r->result->choices[targets->first + i].intercept;
  const tikho_array array = block_as_array(&intercepts);
  return write_array(r, f, "intercept", "npy", &array);
}

PetscErrorCode report_arrays(const run *r, folder *f)
{
  const tikho_result *result = r->result;
  TRY(write_array(r, f, "x", "npy", &result->x));
  TRY(write_array(r, f, "residual", "npy", &result->residual));
  TRY(write_array(r, f, "covariates", "npy", &result->covariates));
  TRY(write_array(r, f, "x_std", "npy", &result->x_std));
  TRY(write_array(r, f, "x_std_error", "npy", &result->x_std_error));
  TRY(write_array(r, f, "resolution", "npy", &result->resolution));
  TRY(write_array(r, f, "resolution_error", "npy", &result->resolution_error));
  TRY(write_array(r, f, "recovered", "npy", &result->recovered));
  TRY(write_array(r, f, "ensemble_std", "npy", &result->ensemble_std));
  TRY(write_array(r, f, "alphas", "npy", &result->alphas));
  if (result->ensemble.columns)
    TRY(output_npy_transposed(r->comm, folder_stage(f, "ensemble.npy"), &result->ensemble));
  return r->problem->intercept && result->choices ? write_intercepts(r, f) : OK;
}

PetscErrorCode report_extra_format(const run *r, const char *format, folder *f)
{
  return format && strcmp(format, "npy") != 0 ? write_array(r, f, "x", format, &r->result->x) : OK;
}
