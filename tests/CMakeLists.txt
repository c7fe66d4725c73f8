if(NOT CMOCKA_FOUND)
  message(FATAL_ERROR "The tests need cmocka")
endif()

# Open MPI's own leaks cannot be suppressed, as its plug-ins are unloaded first. The harness finds ours.
set(mpi_environment
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMP_NUM_THREADS=1
    OPENBLAS_NUM_THREADS=1 CMOCKA_TEST_ABORT=1 UBSAN_OPTIONS=print_stacktrace=1
    ASAN_OPTIONS=detect_leaks=0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC tikho_tools PkgConfig::CMOCKA)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source IN LISTS unit_tests)
  cmake_path(GET source STEM program)
  string(REPLACE test_ "" name ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE test_support)
  foreach(processes 1 2 3 4)
    add_test(NAME ${name}.${processes} COMMAND ${MPIEXEC_EXECUTABLE} -n ${processes} $<TARGET_FILE:${program}>)
    set_tests_properties(${name}.${processes} PROPERTIES TIMEOUT 240 PROCESSORS ${processes}
                         ENVIRONMENT "${mpi_environment}")
  endforeach()
endforeach()

if(TARGET tikho_fortran)
  add_executable(test_module fortran/test_module.f90 fortran/layout.c)
  target_include_directories(test_module PRIVATE ../include)
  target_link_libraries(test_module PRIVATE tikho_fortran)
  add_test(NAME fortran COMMAND test_module)
  set_tests_properties(fortran PROPERTIES TIMEOUT 60 ENVIRONMENT "${mpi_environment}")
endif()

add_executable(convert_files cli/convert_files.c)
target_link_libraries(convert_files PRIVATE test_support)

add_library(mishaps MODULE cli/mishaps.c)
target_link_libraries(mishaps PRIVATE MPI::MPI_C m ${CMAKE_DL_LIBS})

function(has_test_modules result python)
  execute_process(COMMAND ${python} -c "import cffi, h5py, numpy, pandas, pytest, scipy, sklearn"
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(TIKHO_PYTHON python3 VALIDATOR has_test_modules)
if(NOT TIKHO_PYTHON)
  message(WARNING "The program's tests need Python with pytest, NumPy, SciPy, scikit-learn, pandas, h5py and cffi")
else()
  set(program_environment ${mpi_environment} PYTHONDONTWRITEBYTECODE=1
      TIKHO_PROGRAM=$<TARGET_FILE:tikho_program> TIKHO_MPIEXEC=${MPIEXEC_EXECUTABLE}
      PYTHONPATH=${PROJECT_BINARY_DIR}/python PETSC_DIR=${SLEPC_PETSc_PREFIX}) # Debian finds petsc4py by the last
  file(GLOB program_tests CONFIGURE_DEPENDS cli/test_*.py python/test_*.py)
  if(TIKHO_SANITIZE OR TIKHO_FUZZ) # Python cannot load a library that was built with the sanitizers
    list(FILTER program_tests EXCLUDE REGEX "/python/test_[a-z_]*\\.py$|/test_manual\\.py$")
  endif()
  foreach(source IN LISTS program_tests)
    string(REGEX REPLACE ".*/([a-z]+)/test_([a-z_]+)\\.py$" "\\1.\\2" name ${source})
    add_test(NAME ${name} COMMAND ${TIKHO_PYTHON} -m pytest -q ${source})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 PROCESSORS 2 ENVIRONMENT "${program_environment}")
  endforeach()
endif()

if(NOT TIKHO_SANITIZE AND NOT TIKHO_FUZZ)
  add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/system/install.sh ${PROJECT_BINARY_DIR} ${MPIEXEC_EXECUTABLE})
  set_tests_properties(install PROPERTIES TIMEOUT 240 ENVIRONMENT "${mpi_environment}")
endif()

if(TIKHO_FUZZ)
  file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/fuzz_*.c)
  foreach(source IN LISTS fuzz_targets)
    cmake_path(GET source STEM program)
    add_executable(${program} ${source})
    target_link_libraries(${program} PRIVATE tikho_tools)
    target_link_options(${program} PRIVATE -fsanitize=fuzzer)
    add_test(NAME ${program} COMMAND ${program} -runs=2000 -seed=1)
    set_tests_properties(${program} PROPERTIES ENVIRONMENT "${mpi_environment}")
  endforeach()
endif()
