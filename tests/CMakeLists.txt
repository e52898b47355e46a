find_package(Catch2 REQUIRED)

# Tests spend their time in the library, and optimising them would double the time that they take to build.
add_compile_options(-O0)

function(add_catch_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PRIVATE Kroton::kroton Catch2::Catch2WithMain fmt::fmt Threads::Threads)
endfunction()

add_subdirectory(cuda)
add_subdirectory(export_driver)

add_library(guards STATIC support/guarded_heap.cpp support/guarded_memory.cpp support/guarded_pages.cpp)
target_include_directories(guards PUBLIC .)
target_link_libraries(guards PUBLIC Kroton::kroton)

file(GLOB support_files CONFIGURE_DEPENDS support/*.cpp)
list(FILTER support_files EXCLUDE REGEX "/guarded_[^/]*$")
add_library(test-support OBJECT ${support_files})
compile_by_folder(test-support)
target_include_directories(test-support PUBLIC . ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test-support PUBLIC export-driver guards stand-in Catch2::Catch2WithMain fmt::fmt
                                          nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(test-support PUBLIC KROTON_RECORDED_FILES="${CMAKE_CURRENT_SOURCE_DIR}/recorded_files")
target_precompile_headers(test-support PRIVATE <random> <kroton/io.h> <kroton/nn.h> support/helpers.h)

# Each of these folders is one program, which CTest runs once for each file.
foreach(folder api autodiff codegen debug io nn ops passes property rewrite runtime)
  file(GLOB test_files CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  add_executable(kroton-${folder}-tests ${test_files})
  compile_by_folder(kroton-${folder}-tests)
  target_link_libraries(kroton-${folder}-tests PRIVATE test-support)
  target_precompile_headers(kroton-${folder}-tests REUSE_FROM test-support)
  list(FILTER test_files EXCLUDE REGEX "/gpu_test.cpp$") # It runs with device=cuda only.
  foreach(file IN LISTS test_files)
    cmake_path(GET file STEM name)
    add_test(NAME ${folder}/${name} COMMAND kroton-${folder}-tests --filenames-as-tags "[#${name}]~[.]")
  endforeach()
endforeach()

# Eigen's products take minutes unless they are optimised.
set_source_files_properties(property/backward_errors_test.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

# Tests that need a process to themselves, such as those that replace the allocator.
file(GLOB standalone_files CONFIGURE_DEPENDS standalone/*_test.cpp)
foreach(file IN LISTS standalone_files)
  cmake_path(GET file STEM name)
  string(REPLACE _ - program kroton-${name})
  add_catch_program(${program} ${file})
  if(NOT name STREQUAL process_test)
    add_test(NAME ${name} COMMAND ${program})
  endif()
endforeach()
foreach(tag signals silence float_mode locale exit)
  add_test(NAME process_test/${tag} COMMAND kroton-process-test "[${tag}]")
endforeach()

# AddressSanitizer's own operator new would end the process where it should throw.
target_sources(kroton-huge-tensor-test PRIVATE support/guarded_heap.cpp support/guarded_pages.cpp)

add_test(NAME make_locale COMMAND localedef -i de_DE -f ISO-8859-1 ${CMAKE_CURRENT_BINARY_DIR}/de_DE)
set_tests_properties(make_locale PROPERTIES FIXTURES_SETUP locale)
set_tests_properties(process_test/locale PROPERTIES FIXTURES_REQUIRED locale ENVIRONMENT LOCPATH=${CMAKE_CURRENT_BINARY_DIR})

find_package(OpenMP REQUIRED COMPONENTS CXX)
target_link_libraries(kroton-concurrency-test PRIVATE OpenMP::OpenMP_CXX)

# Runs a program, and checks its exit status and that it prints each line of the file `expected`.
function(add_output_test name status expected)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/expect_output.sh ${status}
                                ${CMAKE_CURRENT_SOURCE_DIR}/${expected} ${ARGN})
endfunction()

# Open MPI leaks from plug-ins that it unloads, which no suppression can name.
set(open_mpi_leaks LSAN_OPTIONS=detect_leaks=0)

add_subdirectory(case_runner)
add_subdirectory(manual)
add_subdirectory(solvers)
if(KROTON_BUILD_EXAMPLES)
  add_subdirectory(examples)
  add_subdirectory(fuzz)
endif()
if(TARGET Kroton::mpi)
  add_subdirectory(mpi)
endif()

foreach(way find_package pkg-config deb subproject)
  add_test(NAME package/${way} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check.sh ${way} ${PROJECT_BINARY_DIR} -G ${CMAKE_GENERATOR})
  set_tests_properties(package/${way} PROPERTIES ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=${CMAKE_CXX_FLAGS}")
endforeach()
