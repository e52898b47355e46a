# Gives the library `kroton::build_id`, a hash of its sources and its compiler, for the disk cache's keys.
# The build runs this same file as a script, whenever a source has changed.

if(CMAKE_SCRIPT_MODE_FILE)
  set(hashes "${compiler}")
  file(GLOB_RECURSE files ${root}/codegen/* ${root}/include/* ${root}/src/*)
  foreach(file IN LISTS files)
    file(SHA256 ${file} hash)
    string(APPEND hashes ${hash})
  endforeach()
  string(SHA256 id "${hashes}")
  file(WRITE ${output} "namespace kroton {\nextern const char* const build_id = \"${id}\";\n}\n")
  return()
endif()

file(GLOB_RECURSE hashed_files CONFIGURE_DEPENDS codegen/* include/* src/*)
add_custom_command(OUTPUT build_id.cpp
                   COMMAND ${CMAKE_COMMAND} -D root=${PROJECT_SOURCE_DIR} -D output=build_id.cpp
                           -D compiler=${CMAKE_CXX_COMPILER_ID}${CMAKE_CXX_COMPILER_VERSION} -P ${CMAKE_CURRENT_LIST_FILE}
                   DEPENDS ${hashed_files} VERBATIM)
target_sources(kroton PRIVATE build_id.cpp)
