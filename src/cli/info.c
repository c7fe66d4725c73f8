/* tikho info. */
#include "cli/commands.h"
#include "cli/loader.h"

PetscErrorCode command_info(MPI_Comm comm, const request *r)
{
  SCOPED(free_scratch) char *text = NULL;
  const loader files = loader_create(comm, r, READ_VALUES);
  TRY(input_describe(comm, r->operands[0], loader_options(&files, (input_options){0}), &text));
  if (is_first_process(comm)) fputs(text, stdout);
  return OK;
}
