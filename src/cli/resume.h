/* What --resume and --overwrite mean for the folder of a job that can be stopped. */
#pragma once

#include "cli/options.h"
#include "report/folder.h"

/* Claims the folder of --out. Sets *done, and says so, when --resume finds the job finished. Collective. */
PetscErrorCode claim_results(MPI_Comm comm, const request *r, const folder_kind *kind, folder *f, bool *done);

void say_how_to_resume(const request *r, const folder *f);
