cmake_minimum_required(VERSION 3.25)
project(tikho VERSION 0.1.0 DESCRIPTION "Regularised least squares across MPI processes" LANGUAGES C CXX)

option(TIKHO_HDF5 "Read and write HDF5 files, if the library is found" ON)
option(TIKHO_MATIO "Read MATLAB files, if matio is found" ON)
option(TIKHO_NETCDF "Read classic netCDF files, if the library is found" ON)
option(TIKHO_FORTRAN "Build the Fortran module, if a compiler is found" ON)
option(TIKHO_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TIKHO_FUZZ "Build the libFuzzer targets of tests/fuzz, with Clang and the sanitizers" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(CheckLanguage)
if(TIKHO_FORTRAN)
  check_language(Fortran)
  if(CMAKE_Fortran_COMPILER)
    enable_language(Fortran)
  endif()
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Scalars.cmake)
include(cmake/Page.cmake)

add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-fopenmp-simd;-fno-math-errno;-ffp-contract=fast>"
                    "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-Wall;-Wextra;-std=f2018>")
if(TIKHO_SANITIZE OR TIKHO_FUZZ)
  add_compile_options(-g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(TIKHO_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
add_compile_definitions(_GNU_SOURCE TIKHO_VERSION="${PROJECT_VERSION}")

function(add_layers target)
  set(sources)
  foreach(layer IN LISTS ARGN)
    file(GLOB_RECURSE found CONFIGURE_DEPENDS src/${layer}/*.c src/${layer}/*.cpp)
    list(APPEND sources ${found})
  endforeach()
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} PUBLIC include src)
endfunction()

add_layers(tikho_core parallel linalg matrix operator store monitor fit problem dense routes check choose validate plan core drivers sweep solver)
target_link_libraries(tikho_core PUBLIC tikho_numerics)

add_layers(tikho_tools io gallery report study cli)
target_link_libraries(tikho_tools PUBLIC tikho_core tikho_formats)
embed_page(tikho_tools)

# The library names the very PETSc and MPI that it was built on, since it works with no other.
add_library(tikho_library SHARED $<TARGET_OBJECTS:tikho_core>)
set_target_properties(tikho_library PROPERTIES OUTPUT_NAME tikho EXPORT_NAME tikho LINKER_LANGUAGE C
                      SOVERSION 2) # it rises when a public struct changes, so that an older program cannot load it
target_include_directories(tikho_library INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
                                                   ${numerics_includes})
target_link_libraries(tikho_library PUBLIC ${numerics_libraries})
target_link_options(tikho_library PRIVATE LINKER:--no-undefined
                                          LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)

add_executable(tikho_program src/cli/main.c)
set_target_properties(tikho_program PROPERTIES OUTPUT_NAME tikho)
target_link_libraries(tikho_program PRIVATE tikho_tools)

add_custom_command(OUTPUT tikho.1 COMMAND tikho_program --man > tikho.1 DEPENDS tikho_program)
add_custom_target(manual ALL DEPENDS tikho.1)

include(cmake/Install.cmake)
add_subdirectory(python)
add_subdirectory(fortran)
add_subdirectory(bench)

option(BUILD_TESTING "Build the tests; the default is whether cmocka is found" ${CMOCKA_FOUND})
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
