# Joins the page's HTML, style and scripts, and compiles them into a target as the string page_template.
function(embed_page target)
  set(folder ${PROJECT_SOURCE_DIR}/src/report/page)
  set(script_files elements.js axes.js charts.js maps.js solution.js run.js study.js)
  list(TRANSFORM script_files PREPEND ${folder}/)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script_files} ${folder}/style.css)

  file(READ ${folder}/style.css style)
  foreach(path IN LISTS script_files)
    file(READ ${path} script)
    string(APPEND scripts "${script}\n")
  endforeach()
  configure_file(${folder}/page.html page.html @ONLY)

  file(READ ${PROJECT_BINARY_DIR}/page.html digits HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" bytes ${digits})
  file(CONFIGURE OUTPUT page_template.c CONTENT "const char page_template[] = \"@bytes@\";\n" @ONLY)
  target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/page_template.c)
endfunction()
