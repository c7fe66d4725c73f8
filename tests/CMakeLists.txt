pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

set(mpi_environment
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMP_NUM_THREADS=1
    OPENBLAS_NUM_THREADS=1 CMOCKA_TEST_ABORT=1)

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
    set_tests_properties(${name}.${processes} PROPERTIES TIMEOUT 240 ENVIRONMENT "${mpi_environment}")
  endforeach()
endforeach()
