/* Formats that users have and tikho does not read. */
#pragma once

#include "io/format.h"

/* Refuses a file in one of them, by the format's name and with a way to convert it. Not collective. */
PetscErrorCode refuse_foreign(const file_start *start);

/* What is said of two that come inside formats which are read. */
extern const char OCTAVE_ADVICE[], MATLAB_OBJECT_ADVICE[];
