/* The columns of a distributed block, dealt out whole, so that each process can work on its own with its own
 * factor. `deal` is a layout of the columns. Both are collective. */
#pragma once

#include "parallel/block.h"

/* Makes this process's columns, on the layout `whole` of one process. */
PetscErrorCode columns_deal(const block *all, const layout *deal, const layout *whole, block *own);
/* Makes the block of everybody's columns, on the layout `rows`. */
PetscErrorCode columns_return(const block *own, const layout *deal, const layout *rows, block *all);
