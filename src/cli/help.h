#pragma once

#include <stdbool.h>

/* Answers --help, --version or --man, if the arguments ask for one, and says whether they did. Needs no
 * MPI. */
bool help_answer(int argc, char **argv, bool print);
