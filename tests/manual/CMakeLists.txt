# The manual's samples are included by tests, which supply what they take for granted and check what they claim.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} extract.awk)
set(samples ${CMAKE_CURRENT_BINARY_DIR}/samples)
file(REMOVE_RECURSE ${samples})
file(MAKE_DIRECTORY ${samples})
execute_process(COMMAND awk -v folder=${samples} -f ${CMAKE_CURRENT_SOURCE_DIR}/extract.awk ${pages} COMMAND_ERROR_IS_FATAL ANY)
add_library(manual-samples INTERFACE)
target_include_directories(manual-samples SYSTEM INTERFACE ${samples})
# A sample often ends by naming what it has made.
target_compile_options(manual-samples INTERFACE -Wno-unused-variable)

add_catch_program(kroton-manual-tests eigen_test.cpp folders_test.cpp graphs_test.cpp networks_test.cpp pages_test.cpp)
target_link_libraries(kroton-manual-tests PRIVATE manual-samples stand-in)
set_property(SOURCE folders_test.cpp pages_test.cpp PROPERTY COMPILE_DEFINITIONS KROTON_SOURCE_DIR="${PROJECT_SOURCE_DIR}" KROTON_SAMPLES="${samples}")
add_test(NAME manual/samples COMMAND kroton-manual-tests)

add_executable(manual-exporter exporter.cpp)
target_link_libraries(manual-exporter PRIVATE Kroton::kroton)
add_executable(manual-exports exports.c)
target_link_libraries(manual-exports PRIVATE manual-samples)
foreach(name net rows picked learn)
  kroton_add_export(${name} EXPORTER manual-exporter)
  target_link_libraries(manual-exports PRIVATE ${name})
endforeach()
add_test(NAME manual/exports COMMAND manual-exports)

add_test(NAME manual/reference WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
         COMMAND sh -c "doxygen docs/Doxyfile && grep -q 'The quotient rounded down' \"$REFERENCE/namespacekroton.html\"")
set_tests_properties(manual/reference PROPERTIES ENVIRONMENT REFERENCE=${CMAKE_CURRENT_BINARY_DIR}/reference)
