# tikho hands its arrays of doubles to PETSc as they are. The test is made at every configuration, since the
# PETSc that is found may have changed.
try_compile(petsc_has_real_doubles
            SOURCE_FROM_CONTENT scalars.c [[
#include <petscconf.h>
#if defined(PETSC_USE_COMPLEX) || !defined(PETSC_USE_REAL_DOUBLE)
#error "PetscScalar is not double"
#endif
int main(void) { return 0; }
]]
            CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${numerics_includes}" OUTPUT_VARIABLE scalars_output NO_CACHE)
if(NOT petsc_has_real_doubles AND scalars_output MATCHES "PetscScalar is not double")
  message(FATAL_ERROR "tikho needs a PETSc with real, double-precision scalars, and the one in ${SLEPC_INCLUDE_DIRS} "
                      "is complex or of another precision. Point PETSC_DIR and SLEPC_DIR at another build.")
endif()
