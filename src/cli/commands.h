/* The subcommands. Each is collective, and prints on process 0 only. main() turns what they return into the
 * exit status, and prints the message of a refusal. */
#pragma once

#include "cli/options.h"

/* The results were written, but a chosen solution did not converge. */
#define UNCONVERGED ((PetscErrorCode)122)
/* A resumed job was stopped before it had got any further. */
#define STALLED ((PetscErrorCode)123)

PetscErrorCode command_solve(MPI_Comm comm, const request *r);
PetscErrorCode command_predict(MPI_Comm comm, const request *r);
PetscErrorCode command_generate(MPI_Comm comm, const request *r);
PetscErrorCode command_bench(MPI_Comm comm, const request *r);

/* Answers --help, --version, --man or --markdown, if the arguments ask for one, and says whether they did.
 * Needs no MPI. */
bool help_answer(int argc, char **argv, bool print);
