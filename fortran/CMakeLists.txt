# The Fortran module. A compiled module suits only its own compiler, so its source is installed too.
install(FILES tikho.f90 TYPE INCLUDE)
if(NOT CMAKE_Fortran_COMPILER_LOADED)
  return()
endif()

add_library(tikho_fortran STATIC tikho.f90)
set_target_properties(tikho_fortran PROPERTIES EXPORT_NAME fortran Fortran_MODULE_DIRECTORY modules)
target_include_directories(tikho_fortran INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/modules>)
target_link_libraries(tikho_fortran PUBLIC tikho_library)
install(TARGETS tikho_fortran EXPORT tikho)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/modules/tikho.mod TYPE INCLUDE)
