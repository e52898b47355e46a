cmake_minimum_required(VERSION 3.25)
project(Kroton VERSION 0.1.0 DESCRIPTION "Theano's programming model as a C++20 library" LANGUAGES CXX)

option(KROTON_BUILD_EXAMPLES "Build the examples, which need CLI11" ${PROJECT_IS_TOP_LEVEL})
option(KROTON_BUILD_BENCHMARKS "Build kroton-bench, which needs CLI11" ${PROJECT_IS_TOP_LEVEL})
option(KROTON_BUILD_TESTS "Build the tests, which need Catch2 and CLI11" ${PROJECT_IS_TOP_LEVEL})
option(KROTON_INSTALL "Install the library, its headers and its packages" ${PROJECT_IS_TOP_LEVEL})
option(KROTON_STATIC_LLVM "Link LLVM into a shared Kroton, for machines that lack it" OFF)

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/KrotonExport.cmake)
include(cmake/LLVM.cmake)
# Eigen 3.4 and Eigen 5 each refuse a request that names the other, and 3.4.0 refuses a range that spans both.
find_package(Eigen3 REQUIRED NO_MODULE)
if(Eigen3_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "Kroton needs Eigen 3.4 or later, and ${Eigen3_DIR} has ${Eigen3_VERSION}")
endif()
find_package(Boost 1.74 REQUIRED CONFIG) # Only the headers of Boost.Math.
find_package(fmt 9 REQUIRED)
# fmt's symbols carry its major version, so an installed Kroton links only with releases from this one up to the next major.
math(EXPR fmt_next_major "${fmt_VERSION_MAJOR} + 1")
find_package(nlohmann_json 3.10 REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp codegen/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/mpi/[^/]*$")
add_library(kroton ${sources})
compile_by_folder(kroton)
include(cmake/BuildId.cmake)
add_library(Kroton::kroton ALIAS kroton)
set_target_properties(kroton PROPERTIES POSITION_INDEPENDENT_CODE ON VERSION ${PROJECT_VERSION})
target_compile_features(kroton PUBLIC cxx_std_20)
target_precompile_headers(kroton PRIVATE <algorithm> <atomic> <chrono> <cmath> <filesystem> <functional> <map> <memory> <mutex> <optional>
                          <ranges> <set> <unordered_map> <unordered_set> <variant> <fmt/format.h> <fmt/ranges.h>)
# In an unoptimised build, fmt's pragmas break the intrinsics of an Eigen that is included after it.
set_source_files_properties(src/ops/linalg/contraction.cpp src/ops/conv/convolution_reference.cpp src/ops/fourier/reference.cpp
                            PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
# Without this, position-independent code keeps GCC from inlining the library's functions into one another.
target_compile_options(kroton PRIVATE -fno-semantic-interposition)
# GCC 12 takes the members of a std::variant's other alternatives for uninitialised when a stage is moved.
target_compile_options(kroton PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_include_directories(kroton PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE . src)
target_link_libraries(kroton PUBLIC $<BUILD_INTERFACE:Eigen3::Eigen>
                             PRIVATE Kroton::LLVM $<BUILD_INTERFACE:Boost::headers> fmt::fmt $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> Threads::Threads
                                     ZLIB::ZLIB ${CMAKE_DL_LIBS})

include(cmake/MPI.cmake)
if(KROTON_INSTALL)
  include(cmake/Install.cmake)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Package.cmake)
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
enable_testing()
if(KROTON_BUILD_EXAMPLES OR KROTON_BUILD_TESTS)
  enable_language(C)
  # The adapters are headers, so only their examples and tests need the solvers.
  find_package(Ceres QUIET)
  find_package(PkgConfig QUIET)
  if(PkgConfig_FOUND)
    pkg_check_modules(Ipopt QUIET IMPORTED_TARGET ipopt)
  endif()
endif()
if(KROTON_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(KROTON_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
if(KROTON_BUILD_TESTS)
  add_subdirectory(tests)
endif()
