#include "parallel/petsc_options.h"

static PetscOptions ours;

/* PETSc warns at its end of options that nobody asked the default database for, so those that our
 * solvers have used are asked for there. */
static PetscErrorCode destroy(void)
{
  PetscInt count;
  char **names, **values;
  TRY(PetscOptionsLeftGet(NULL, &count, &names, &values));
  for (PetscInt i = 0; i < count; i++) {
    char option[PETSC_MAX_OPTION_NAME + 1];
    PetscBool used;
    snprintf(option, sizeof option, "-%s", names[i]);
    TRY(PetscOptionsUsed(ours, names[i], &used));
    if (used) TRY(PetscOptionsHasName(NULL, NULL, option, &used));
  }
  TRY(PetscOptionsLeftRestore(NULL, &count, &names, &values));
  return PetscOptionsDestroy(&ours);
}

PetscErrorCode petsc_options_set(int count, char **arguments)
{
  if (!ours) {
    TRY(PetscOptionsCreate(&ours));
    TRY(PetscRegisterFinalize(destroy));
  }
  return PetscOptionsInsertArgs(ours, count, (void *)arguments); /* PETSc's releases differ in const */
}

PetscErrorCode petsc_options_push(void)
{
  if (!ours) TRY(petsc_options_set(0, NULL));
  return PetscOptionsPush(ours);
}
