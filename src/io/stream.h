#pragma once

#include "io/binary.h"

/* A matrix that reads the rows of a streamable set on every pass. A pass is refused if a file has changed. */
PetscErrorCode stream_create(const input_set *set, matrix **out);
