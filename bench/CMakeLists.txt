file(GLOB drivers CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS drivers)
  cmake_path(GET source STEM program)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE tikho_tools)
endforeach()

# The rule `decay` with its constants as variables, for fit_decay.py and fit_penalty.py.
file(GLOB decay_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/choose/decay/*.c)
add_library(adjustable_decay MODULE decay/adjustable.c decay/general.c ${decay_sources})
set_target_properties(adjustable_decay PROPERTIES C_VISIBILITY_PRESET default PREFIX "" EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(adjustable_decay PRIVATE "CONSTANT=__attribute__((weak)) double")
target_link_libraries(adjustable_decay PRIVATE tikho_core)
