add_library(export-driver STATIC exported_function.cpp machine.cpp)
target_include_directories(export-driver PUBLIC ..)
target_compile_definitions(export-driver PRIVATE KROTON_SERVER_SOURCE="${CMAKE_CURRENT_SOURCE_DIR}/server.c")
target_link_libraries(export-driver PUBLIC Kroton::kroton PRIVATE fmt::fmt)
