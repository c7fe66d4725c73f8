# The Python package. Its folder in the build tree can be imported as it is, and pip installs the same files.
function(has_cffi result python)
  execute_process(COMMAND ${python} -c "import cffi" RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(Python_EXECUTABLE python3 VALIDATOR has_cffi)
if(NOT Python_EXECUTABLE)
  message(STATUS "The Python package is left out, as no python3 has cffi")
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/tikho)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tikho tikho/*.py tikho/py.typed)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tikho/${module} ${package}/${module} SYMBOLIC)
endforeach()

set(headers ${PROJECT_SOURCE_DIR}/include/tikho_plain.h ${PROJECT_SOURCE_DIR}/src/binding/binding.h)
add_custom_command(OUTPUT ${package}/_ffi.py DEPENDS declare.py ${headers}
                   COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/declare.py ${package}/_ffi.py
                           ${PROJECT_VERSION} ${headers})

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/binding/*.c)
add_library(tikho_python MODULE ${sources} $<TARGET_OBJECTS:tikho_core> ${package}/_ffi.py)
set_target_properties(tikho_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(tikho_python PRIVATE tikho_tools ${CMAKE_DL_LIBS})
target_link_options(tikho_python PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic
                                         LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)

if(SKBUILD)
  install(TARGETS tikho_python DESTINATION tikho COMPONENT wheel)
  install(FILES ${package}/_ffi.py DESTINATION tikho COMPONENT wheel)
  install(TARGETS tikho_program DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endif()
