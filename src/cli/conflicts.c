/* Options that contradict each other, or would have no effect. */
#include "cli/loaded_problem.h"
#include "cli/option_table.h"
#include "io/buffer.h"
#include "io/output.h"

static const char *const EXCLUSIVE[][2] = {
    {"alpha", "damp"},       {"rank", "cutoff"},   {"steps", "alpha"},    {"steps", "damp"},
    {"steps", "rank"},       {"steps", "cutoff"},  {"weights", "sigma"},  {"intercept", "no-intercept"},
    {"save-svd", "use-svd"}, {"problem", "truth"}, {"covariance", "ar1"}, {"penalty", "column-groups"},
};

/* The first of some options that was given, or NULL. */
#define FIRST_GIVEN(r, ...) first_given(r, (const char *const[]){__VA_ARGS__, NULL})

static const char *first_given(const request *r, const char *const *options)
{
  while (*options && !request_has(r, *options)) options++;
  return *options;
}

static PetscErrorCode check_pairs(const request *r)
{
  for (int i = 0; i < LENGTH(EXCLUSIVE); i++)
    if (request_has(r, EXCLUSIVE[i][0]) && request_has(r, EXCLUSIVE[i][1]))
      return refuse("--%s and --%s cannot be given together", EXCLUSIVE[i][0], EXCLUSIVE[i][1]);
  if (r->processes && r->command == SOLVE && !r->dry_run) return refuse("--processes needs --dry-run");
  if (r->solver.balance && !r->row_groups) return refuse("--balance needs --row-groups");
  if (r->holdout_covariates && !(r->holdout[0] && r->covariates))
    return refuse("--holdout-covariates needs --holdout and --covariates");
  if (r->holdout[0] && r->covariates && !r->holdout_covariates)
    return refuse("--holdout with --covariates needs --holdout-covariates");
  if (r->resume && !r->out) return refuse("--resume needs --out");
  if (request_has(r, "noise-correlation") && r->noise_level == 0)
    return refuse("--noise-correlation needs a positive --noise-level");
  if (r->overwrite && !r->out && !r->save_svd)
    return refuse("--overwrite needs --out: without it a run takes a fresh folder");
  return OK;
}

static PetscErrorCode check_source(const request *r)
{
  if (r->gallery.name && r->operand_count)
    return refuse("--problem and the file %s cannot be given together", r->operands[0]);
  if (!r->gallery.name && !r->operand_count)
    return refuse("nothing to solve: give A and B, a table and --target, or --problem");
  if (r->gallery.size && !r->gallery.name) return refuse("--size needs --problem");
  const char *option = FIRST_GIVEN(r, "target", "features", "drop", "categorical", "drop-missing");
  if (option && r->operand_count != 1) return refuse("--%s needs a table, as the only file", option);
  if (r->column_groups.count > 1 && r->operand_count != 1)
    return refuse("--column-groups takes one file of labels, unless the input is a table");
  if (r->conventions.missing.list && !r->operand_count &&
      !FIRST_GIVEN(r, "holdout", "weights", "sigma", "covariates"))
    return refuse("--missing needs a file of data");
  if (r->holdout[0] && !r->holdout[1] && r->operand_count != 1)
    return refuse("--holdout needs two files, A and B, unless the input is a table");
  return OK;
}

/* --header and --no-header each name some input, and none is named by both. */
static PetscErrorCode check_headers(const request *r)
{
  const char *inputs[MAX_FILES];
  const int count = request_files(r, inputs);
  const file_list *named[] = {&r->conventions.header, &r->conventions.no_header};
  for (int l = 0; l < LENGTH(named); l++)
    for (int k = 0; k < named[l]->count; k++) {
      bool found = false;
      for (int i = 0; i < count; i++) {
        if (!file_matches(named[l]->names[k], inputs[i])) continue;
        if (file_list_holds(named[!l], inputs[i]))
          return refuse("--header and --no-header both name %s", inputs[i]);
        found = true;
      }
      if (!found)
        return refuse("--%s %s: expected the name of an input, as it is given on this line",
                      l ? "no-header" : "header", named[l]->names[k]);
    }
  return OK;
}

static bool has_one_point(const tikho_grid *grid)
{
  const tikho_axis axes[] = {grid->alpha, grid->rank, grid->cutoff, grid->steps};
  bool any = false;
  for (int i = 0; i < LENGTH(axes); i++) {
    if (axes[i].automatic || axes[i].count > 1) return false;
    any |= axes[i].count == 1;
  }
  return any;
}

/* `bench` takes lists of rules where `solve` takes one. */
static PetscErrorCode check_solver(const request *r)
{
  const char *rule = r->solver.rule, *method = r->solver.method;
  const char *option = FIRST_GIVEN(r, "folds", "shuffle");
  const bool named =
      rule && strcmp(rule, "auto") != 0; /* else the library takes the rule from these options */
  if (option && (named ? !list_holds(rule, ',', "cv") : r->holdout[0] != NULL))
    return refuse("--%s serves only --select cv", option);
  if (r->folds && r->solver.shuffle) return refuse("--shuffle cannot reorder the folds of %s", r->folds);
  if (r->holdout[0] && named && !list_holds(rule, ',', "holdout"))
    return refuse("--holdout serves only --select holdout");

  option = FIRST_GIVEN(r, "shared", "one-se", "format", "uncertainty", "ensemble", "recover");
  if (option && list_holds(rule, ',', "none") && !has_one_point(&r->grid))
    return refuse("--%s needs a chosen solution, and --select none chooses none from a grid", option);

  if (r->use_svd && method && strcmp(method, "auto") != 0)
    return refuse("--use-svd takes the place of a reduction, so --method %s has no effect", method);
  if (list_holds(r->solver.loss, ',', "l1") && request_has(r, "save-path"))
    return refuse("--loss l1 gives the chosen solution alone, so it has no --save-path");
  if (r->column_groups.count && r->save_path && !r->solver.shared)
    return refuse("--save-path with --column-groups needs --shared");

  return OK;
}

PetscErrorCode refuse_conflicts(const request *r)
{
  const command_entry *c = &COMMAND_TABLE[r->command];
  const bool needs_out = r->command == PREDICT || r->command == GENERATE;
  if (r->operand_count < c->fewest || (needs_out && !r->out))
    return refuse("usage: tikho %s %s", c->name, c->forms[0]);
  TRY(check_pairs(r));
  TRY(check_headers(r));
  if (r->command != SOLVE && r->command != BENCH) return OK;
  TRY(check_source(r));
  TRY(check_solver(r));
  return r->format ? output_extension(r->format, NULL, &(const char *){NULL}) : OK;
}
