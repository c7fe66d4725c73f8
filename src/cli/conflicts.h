#pragma once

#include "cli/options.h"

/* Refuses a request that is incomplete, contradicts itself, or has an option that would be ignored. */
PetscErrorCode refuse_conflicts(const request *r);
