# Builds against an installed tikho: cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(tikho_examples LANGUAGES C)

find_package(tikho 0.1 REQUIRED)

file(GLOB examples *.c)
foreach(source IN LISTS examples)
  cmake_path(GET source STEM program)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE tikho::tikho)
endforeach()

if(TARGET tikho::fortran)
  enable_language(Fortran)
  find_package(MPI REQUIRED COMPONENTS Fortran)
  add_executable(deblur deblur.f90)
  target_link_libraries(deblur PRIVATE tikho::fortran MPI::MPI_Fortran)
endif()
