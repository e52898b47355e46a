find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

add_library(kroton-workloads OBJECT gomoku.cpp noise.cpp physics.cpp step.cpp transformer.cpp workloads.cpp)
target_link_libraries(kroton-workloads PUBLIC Kroton::kroton fmt::fmt nlohmann_json::nlohmann_json)

add_executable(kroton-bench main.cpp)
target_link_libraries(kroton-bench PRIVATE kroton-workloads CLI11::CLI11)

add_library(kroton-gradbench-maths STATIC gradbench/maths.cpp)
target_link_libraries(kroton-gradbench-maths PUBLIC Kroton::kroton)

add_library(kroton-gradbench-protocol STATIC gradbench/evals.cpp gradbench/json.cpp gradbench/protocol.cpp)
target_link_libraries(kroton-gradbench-protocol PUBLIC kroton-gradbench-maths fmt::fmt nlohmann_json::nlohmann_json)

add_executable(kroton-gradbench gradbench/main.cpp)
target_link_libraries(kroton-gradbench PRIVATE kroton-gradbench-protocol)

if(KROTON_BUILD_TESTS)
  find_package(Catch2 REQUIRED)
  add_executable(kroton-gradbench-test gradbench/protocol_test.cpp)
  target_compile_options(kroton-gradbench-test PRIVATE -O0) # It spends its time in the library.
  target_include_directories(kroton-gradbench-test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(kroton-gradbench-test PRIVATE kroton-gradbench-protocol Catch2::Catch2WithMain)
  add_test(NAME benchmarks/gradbench COMMAND kroton-gradbench-test)
endif()

file(GLOB sweep_sources CONFIGURE_DEPENDS sweep/*.cpp)
add_executable(kroton-bench-sweep ${sweep_sources})
target_link_libraries(kroton-bench-sweep PRIVATE kroton-gradbench-maths)

add_executable(kroton-bench-derivatives derivatives.cpp)
target_link_libraries(kroton-bench-derivatives PRIVATE kroton-workloads)

add_executable(kroton-bench-loops loops.cpp)
target_link_libraries(kroton-bench-loops PRIVATE Kroton::kroton fmt::fmt)

add_executable(kroton-bench-subgraphs subgraphs.cpp)
target_link_libraries(kroton-bench-subgraphs PRIVATE Kroton::kroton fmt::fmt)

add_executable(kroton-bench-probe probe.cpp)
target_link_libraries(kroton-bench-probe PRIVATE kroton-workloads)

add_executable(kroton-bench-compile compile_time.cpp)
target_link_libraries(kroton-bench-compile PRIVATE kroton-workloads)

if(KROTON_BUILD_EXAMPLES)
  add_executable(kroton-bench-engine engine.cpp)
  target_link_libraries(kroton-bench-engine PRIVATE example-engine example-gomoku)
endif()

add_test(NAME benchmarks/results COMMAND kroton-bench --verify ${CMAKE_CURRENT_SOURCE_DIR}/peers/expected.json)

add_executable(kroton-bench-callers callers.cpp)
target_link_libraries(kroton-bench-callers PRIVATE Kroton::kroton fmt::fmt Threads::Threads)

if(TARGET Kroton::mpi)
  add_executable(kroton-bench-network network.cpp)
  target_link_libraries(kroton-bench-network PRIVATE Kroton::mpi fmt::fmt)
endif()

add_executable(kroton-bench-gpu gpu.cpp)
target_link_libraries(kroton-bench-gpu PRIVATE kroton-workloads)
