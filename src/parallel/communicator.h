/* The library's own duplicate of a caller's communicator, on which its messages cannot meet the caller's. */
#pragma once

#include "parallel/status.h"

/* Everything that is made from one communicator shares one duplicate. It lasts while a reference to
 * *comm_holder does, even if the caller frees the original: release that with PetscContainerDestroy.
 * Collective. */
PetscErrorCode communicator_duplicate(MPI_Comm callers, MPI_Comm *own, PetscContainer *comm_holder);
