/* What --resume and --overwrite mean for the folder of a job that can be stopped. Collective. */
#pragma once

#include "cli/loaded_problem.h"

/* Claims the folder of --out. Sets *finished when --resume finds the results of the same command there. They
 * stand only if the inputs are the same too: record those, and call confirm_finished. */
PetscErrorCode claim_results(MPI_Comm comm, const request *r, const folder_kind *kind, folder *f,
                             bool *finished);

/* Whether any input may come from a file. If none does, the command alone fixes them all. Not collective. */
bool request_reads_files(const request *r);
/* Sets f->inputs to a hash of the values and names that were read. It stays 0 without input files. */
PetscErrorCode record_inputs(const request *r, const loaded_problem *in, folder *f);

/* Refuses finished results whose recorded inputs are not f->inputs. */
PetscErrorCode require_same_inputs(const folder *f);
/* The same, and then says that the job is finished. Release 0.1.0 recorded no inputs: `unchecked` names what
 * the user is then told to be unknown. */
PetscErrorCode confirm_finished(const folder *f, const char *unchecked);

/* Refuses a finished run of that release whose x does not give its residuals and norms on this problem, or
 * breaks its bounds. Otherwise names the inputs that could have changed unseen, or gives NULL. */
PetscErrorCode old_run_compare(const folder *f, loaded_problem *loaded, const char **unchecked);

void say_how_to_resume(const request *r, const folder *f, bool stalled);
