# A user's project, built against the installed package by check.sh. It includes the manual's samples of CMake.
cmake_minimum_required(VERSION 3.25)
project(KrotonUser LANGUAGES CXX)

find_package(Kroton REQUIRED OPTIONAL_COMPONENTS mpi)

# Otherwise Kroton's would count as system headers, whose warnings are hidden.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_executable(api_tour api_tour.cpp)
target_compile_options(api_tour PRIVATE -Wall -Wextra -Werror)
target_link_libraries(api_tour PRIVATE Kroton::kroton)

add_executable(my_program ${SAMPLES}/rosenbrock.cpp)
include(${SAMPLES}/README.cmake)

add_executable(with_eigen with_eigen.cpp)
target_link_libraries(with_eigen PRIVATE Kroton::kroton)

set(weights ${CMAKE_CURRENT_BINARY_DIR}/weights.txt)
file(WRITE ${weights} 21)
add_executable(my_game use_net.cpp)
include(${SAMPLES}/export.cmake)

if(Kroton_mpi_FOUND)
  add_executable(train with_mpi.cpp)
  include(${SAMPLES}/mpi.cmake)
endif()
