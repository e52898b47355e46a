# kroton_add_export(<name> EXPORTER <target> [ARGUMENTS <argument>...] [DEPENDS <file>...])
#
# Has the build run `<target> <argument>... <folder>/lib<name>.a`. That program must pass its last argument to
# kroton::export_function. The library <name> then carries the archive and the folder of <name>.h, and nothing of Kroton.
function(kroton_add_export name)
  cmake_parse_arguments(PARSE_ARGV 1 export "" EXPORTER "ARGUMENTS;DEPENDS")
  if(NOT export_EXPORTER OR export_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: kroton_add_export(<name> EXPORTER <target> [ARGUMENTS <argument>...] [DEPENDS <file>...])")
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}-export)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${folder}/lib${name}.a ${folder}/${name}.h
                     COMMAND ${export_EXPORTER} ${export_ARGUMENTS} ${folder}/lib${name}.a
                     DEPENDS ${export_EXPORTER} ${export_DEPENDS}
                     COMMENT "Exporting ${name}" VERBATIM)
  add_custom_target(${name}-export DEPENDS ${folder}/lib${name}.a ${folder}/${name}.h)

  add_library(${name} STATIC IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION ${folder}/lib${name}.a INTERFACE_INCLUDE_DIRECTORIES ${folder})
  add_dependencies(${name} ${name}-export)
endfunction()
