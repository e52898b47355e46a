# Defines Kroton::LLVM, the shared libLLVM of release 19 or later. Set LLVM_CONFIG to choose another llvm-config.
#
# find_package(LLVM) accepts one exact major.minor, and Debian 12's plain llvm-config is 14, so each candidate is
# asked for its version.

function(ask_llvm_config program question answer)
  execute_process(COMMAND ${program} ${question} OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(${answer} ${output} PARENT_SCOPE)
endfunction()

function(is_recent_llvm verdict program)
  ask_llvm_config(${program} --version version)
  if(NOT version VERSION_GREATER_EQUAL 19)
    set(${verdict} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22 llvm-config
             VALIDATOR is_recent_llvm DOC "The llvm-config of LLVM 19 or later")
if(NOT LLVM_CONFIG)
  message(FATAL_ERROR "Kroton needs LLVM 19 or later (llvm-19-dev on Debian and Ubuntu). "
                      "Install it, or name its llvm-config with -DLLVM_CONFIG=PATH.")
endif()

ask_llvm_config(${LLVM_CONFIG} --version llvm_version)
ask_llvm_config(${LLVM_CONFIG} --includedir llvm_include_dir)
ask_llvm_config(${LLVM_CONFIG} --libdir llvm_library_dir)
string(REGEX MATCH "^[0-9]+" llvm_major ${llvm_version})
find_library(llvm_library LLVM-${llvm_major} HINTS ${llvm_library_dir} NO_CACHE REQUIRED)
message(STATUS "Found LLVM ${llvm_version}: ${llvm_library}")

if(KROTON_STATIC_LLVM)
  if(NOT BUILD_SHARED_LIBS)
    message(FATAL_ERROR "KROTON_STATIC_LLVM links LLVM into a shared library, and so needs BUILD_SHARED_LIBS.")
  endif()
  ask_llvm_config(${LLVM_CONFIG} "--link-static;--libfiles;orcjit;passes;object;x86;aarch64;arm;nvptx" llvm_archives)
  separate_arguments(llvm_archives)
  add_library(Kroton::LLVM INTERFACE IMPORTED)
  target_include_directories(Kroton::LLVM INTERFACE ${llvm_include_dir})
  target_link_libraries(Kroton::LLVM INTERFACE ${llvm_archives} z zstd)
  return()
endif()

add_library(Kroton::LLVM UNKNOWN IMPORTED)
set_target_properties(Kroton::LLVM PROPERTIES IMPORTED_LOCATION ${llvm_library}
                                              INTERFACE_INCLUDE_DIRECTORIES ${llvm_include_dir})
