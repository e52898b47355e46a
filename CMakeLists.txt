cmake_minimum_required(VERSION 3.25)
project(Kroton VERSION 0.1.0 DESCRIPTION "Theano's programming model as a C++20 library" LANGUAGES CXX)

option(KROTON_BUILD_PROGRAMS "Build the examples, the benchmarks and the tests" ${PROJECT_IS_TOP_LEVEL})

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/LLVM.cmake)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp codegen/*.cpp)
add_library(kroton ${sources})
add_library(Kroton::kroton ALIAS kroton)
set_target_properties(kroton PROPERTIES POSITION_INDEPENDENT_CODE ON VERSION ${PROJECT_VERSION})
target_compile_features(kroton PUBLIC cxx_std_20)
# Without this, position-independent code keeps GCC from inlining the library's functions into one another.
target_compile_options(kroton PRIVATE -fno-semantic-interposition)
target_include_directories(kroton PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE . src)
target_link_libraries(kroton PUBLIC $<BUILD_INTERFACE:Eigen3::Eigen> PRIVATE Kroton::LLVM fmt::fmt Threads::Threads)

include(cmake/Install.cmake)

if(KROTON_BUILD_PROGRAMS)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  find_package(CLI11 REQUIRED)
  find_package(nlohmann_json 3.10 REQUIRED)
  enable_testing()
  add_subdirectory(benchmarks)
  add_subdirectory(tests)
endif()
