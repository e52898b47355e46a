find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

add_executable(kroton-cases case.cpp compare.cpp expression.cpp files.cpp main.cpp ops.cpp routes.cpp run.cpp)
target_include_directories(kroton-cases PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(kroton-cases PRIVATE export-driver stand-in CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)

file(GLOB case_files CONFIGURE_DEPENDS ../cases/*.jsonl)
foreach(file IN LISTS case_files)
  cmake_path(GET file STEM name)
  add_test(NAME cases/${name} COMMAND kroton-cases ${file})
  add_test(NAME cases/${name}/free-extents COMMAND kroton-cases --mode FAST_RUN --free-extents ${file})
  add_test(NAME cases/${name}/saved COMMAND kroton-cases --mode FAST_RUN --via saved ${file})
  add_test(NAME cases/${name}/object COMMAND kroton-cases --via object ${file})
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_test(NAME cases/${name}/x86-64 COMMAND kroton-cases --mode FAST_RUN ${file})
    set_tests_properties(cases/${name}/x86-64 PROPERTIES ENVIRONMENT KROTON_FLAGS=cpu=x86-64)
  endif()
endforeach()

# The runner itself: it must fail what is wrong, each time for the right reason, and read files however they were saved.
set(samples ${CMAKE_CURRENT_SOURCE_DIR}/samples)
add_output_test(case_runner/wrong 1 samples/wrong.txt $<TARGET_FILE:kroton-cases> ${samples}/wrong.jsonl)
add_output_test(case_runner/windows 0 samples/windows.txt $<TARGET_FILE:kroton-cases> ${samples}/windows.jsonl)
