/* The PETSc options that our own SLEPc and PETSc solvers see. PETSc's default database is not among them: it
 * holds what PETSC_OPTIONS, petscrc files and a host program meant for other solvers. Not collective. */
#pragma once

#include "parallel/status.h"

/* Gives our solvers these command-line arguments until PETSc is finalised. Otherwise they see none. */
PetscErrorCode petsc_options_set(int count, char **arguments);

/* Makes ours the default database, until PetscOptionsPop. That also covers the objects that a solver makes
 * for itself, and the options that they read without being asked to. */
PetscErrorCode petsc_options_push(void);
