set(KROTON_ENGINE_CPU native CACHE STRING "LLVM's name for the CPU that gomoku_engine is to run on")

add_executable(export_gomoku export.cpp)
target_link_libraries(export_gomoku PRIVATE example-gomoku)
kroton_add_export(gomoku_network EXPORTER export_gomoku ARGUMENTS ${KROTON_ENGINE_CPU})

add_library(example-engine STATIC board.cpp evaluator.cpp line.cpp protocol.cpp resn.cpp)
target_include_directories(example-engine PUBLIC ..)
target_link_libraries(example-engine PUBLIC gomoku_network)

add_executable(gomoku_engine main.cpp)
target_link_libraries(gomoku_engine PRIVATE example-engine)
