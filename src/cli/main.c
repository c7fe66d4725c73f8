/* The program: starts MPI, runs one command, and turns its outcome into an exit status. */
#include "cli/blas_threads.h"
#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/loader.h"
#include "cli/option_table.h"
#include "cli/watch.h"
#include "parallel/petsc_options.h"
#include "parallel/start.h"

#include <signal.h>
#include <slepcsys.h>

enum { EXIT_DONE, EXIT_FAULT, EXIT_BAD_INPUT, EXIT_UNCONVERGED, EXIT_STALLED, EXIT_STOPPED = 75 };

static PetscErrorCode command_info(MPI_Comm comm, const request *r)
{
  SCOPED(free_scratch) char *text = NULL;
  const loader files = loader_create(comm, r, READ_VALUES);
  TRY(input_describe(comm, r->operands[0], loader_options(&files, (input_options){0}), &text));
  if (is_first_process(comm)) fputs(text, stdout);
  return OK;
}

static PetscErrorCode run_command(MPI_Comm comm, int argc, char **argv)
{
  static PetscErrorCode (*const commands[COMMANDS])(MPI_Comm, const request *) = {
      [SOLVE] = command_solve, [PREDICT] = command_predict, [GENERATE] = command_generate,
      [INFO] = command_info,   [BENCH] = command_bench,
  };
  SCOPED(request_destroy) request r = {0};
  TRY(request_parse(argc, argv, &r));
  TRY(launch_check(comm));
  int threads;
  TRY(launch_share_cpus(comm, &threads));
  set_blas_threads(threads);
  if (r.solver.memory == 0) TRY(launch_default_memory(comm, &r.solver.memory));
  return commands[r.command](comm, &r);
}

static int conclude(MPI_Comm comm, PetscErrorCode outcome)
{
  if (outcome == OK) return EXIT_DONE;
  if (outcome == UNCONVERGED) return EXIT_UNCONVERGED;
  if (outcome == STALLED) return EXIT_STALLED;
  if (outcome == TIKHO_STOPPED) return EXIT_STOPPED;
  if (outcome != TIKHO_ERR_INPUT) MPI_Abort(comm, EXIT_FAULT); /* the others may be waiting for us */
  if (is_first_process(comm)) fprintf(stderr, "tikho: %s\n", tikho_message());
  return EXIT_BAD_INPUT;
}

/* PETSc gets argv from the `--` on, with the program's name in its place. Our own solvers see those options,
 * and no others. */
static PetscErrorCode start_petsc(int argc, char **argv, int own)
{
  int count = own < argc ? argc - own : 1;
  char **arguments = own < argc ? argv + own : argv;
  arguments[0] = argv[0];
  prepare_for_mpi();
  /* PETSc's handler would answer a hangup under nohup, or a closed pipe, with a traceback. */
  TRY(PetscOptionsSetValue(NULL, "-no_signal_handler", NULL));
  TRY(SlepcInitialize(&count, &arguments, NULL, NULL));
  return petsc_options_set(count - 1, arguments + 1);
}

int main(int argc, char **argv)
{
  int own = 1;
  while (own < argc && strcmp(argv[own], "--") != 0) own++;
  if (help_answer(own, argv, launch_is_first())) return EXIT_DONE;

  const command named = own > 1 ? command_named(argv[1]) : COMMANDS;
  if (named == SOLVE || named == BENCH) watch_signals();
  signal(SIGXFSZ, SIG_IGN); /* so that a limit on file sizes fails a write, as a full disk does */
  setlinebuf(stderr);       /* so that a line of progress leaves in one write */
  if (start_petsc(argc, argv, own)) return EXIT_FAULT;

  const int status = conclude(PETSC_COMM_WORLD, run_command(PETSC_COMM_WORLD, own, argv));
  fflush(stdout); /* mpirun ends the job as soon as one process exits with a status */
  return SlepcFinalize() ? EXIT_FAULT : status;
}
