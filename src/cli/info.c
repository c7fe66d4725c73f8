/* tikho info. */
#include "cli/commands.h"

PetscErrorCode command_info(MPI_Comm comm, const request *r)
{
  SCOPED(free_scratch) char *text = NULL;
  TRY(input_describe(comm, r->operands[0], &r->table.conventions, &text));
  if (is_first_process(comm)) fputs(text, stdout);
  return OK;
}
