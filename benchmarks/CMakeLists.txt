find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

add_executable(kroton-bench gomoku.cpp main.cpp noise.cpp step.cpp workloads.cpp)
target_link_libraries(kroton-bench PRIVATE Kroton::kroton CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)

add_executable(kroton-bench-derivatives derivatives.cpp workloads.cpp)
target_link_libraries(kroton-bench-derivatives PRIVATE Kroton::kroton fmt::fmt nlohmann_json::nlohmann_json)

add_test(NAME benchmarks/results COMMAND kroton-bench --verify ${CMAKE_CURRENT_SOURCE_DIR}/peers/expected.json)
