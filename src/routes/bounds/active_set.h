/* The active-set method of Lawson and Hanson, for two-sided bounds as by Stark and Parker. Not collective. */
#pragma once

#include "routes/bounds/face.h"

PetscErrorCode active_set_solve(face *f, bounded_task *task);
