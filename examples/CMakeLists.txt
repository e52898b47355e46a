# These ship exported code, and so come before every program is linked to Kroton.
add_subdirectory(attitude)
add_subdirectory(bare_metal)
add_subdirectory(gomoku_engine)

find_package(CLI11 REQUIRED)
link_libraries(Kroton::kroton CLI11::CLI11 fmt::fmt)

# The time goes to the code that Kroton generates, not to these programs.
add_compile_options(-O1)

add_executable(basics basics/main.cpp)
add_executable(rosenbrock rosenbrock/main.cpp rosenbrock/picture.cpp)
add_executable(logistic_regression logistic_regression/main.cpp)
add_executable(newton newton/main.cpp)
add_executable(kalman kalman/main.cpp)

# What the training programs share.
file(GLOB support_files CONFIGURE_DEPENDS support/*.cpp)
add_library(example-support STATIC ${support_files})
target_include_directories(example-support PUBLIC .)

add_library(example-nuts STATIC eight_schools/diagnostics.cpp eight_schools/nuts.cpp)
target_link_libraries(example-nuts PUBLIC example-support)
add_executable(eight_schools eight_schools/main.cpp)
target_link_libraries(eight_schools PRIVATE example-nuts)
add_executable(predator_prey predator_prey/main.cpp)
target_link_libraries(predator_prey PRIVATE example-support)
add_executable(pendulum pendulum/main.cpp)
target_link_libraries(pendulum PRIVATE example-support)

if(TARGET Ceres::ceres)
  add_executable(bundle_adjustment bundle_adjustment/main.cpp)
  target_link_libraries(bundle_adjustment PRIVATE example-support Ceres::ceres)
  # It times Ceres's Jets, which are compiled here.
  target_compile_options(bundle_adjustment PRIVATE -O3)
endif()
if(TARGET PkgConfig::Ipopt)
  add_executable(cart_pole cart_pole/main.cpp)
  target_link_libraries(cart_pole PRIVATE example-support PkgConfig::Ipopt)
endif()

add_library(example-letters STATIC letters/classifier.cpp)
target_link_libraries(example-letters PUBLIC example-support)
add_executable(letters letters/main.cpp)
target_link_libraries(letters PRIVATE example-letters)
add_executable(letters_threads letters_threads/main.cpp)
target_link_libraries(letters_threads PRIVATE example-letters Threads::Threads)

add_executable(words words/main.cpp words/text.cpp)
target_link_libraries(words PRIVATE example-support)

add_library(example-idx STATIC fashion_mnist/idx.cpp)
target_link_libraries(example-idx PUBLIC example-support ZLIB::ZLIB)

add_library(example-gomoku STATIC train_gomoku/network.cpp train_gomoku/positions.cpp train_gomoku/records.cpp)
target_link_libraries(example-gomoku PUBLIC example-support)

if(NOT TARGET Kroton::mpi)
  message(STATUS "There is no MPI, so fashion_mnist and train_gomoku are left out")
  return()
endif()
add_library(example-team STATIC team/team.cpp)
target_link_libraries(example-team PUBLIC example-support Kroton::mpi)
add_executable(fashion_mnist fashion_mnist/main.cpp)
target_link_libraries(fashion_mnist PRIVATE example-idx example-team)
add_executable(train_gomoku train_gomoku/main.cpp)
target_link_libraries(train_gomoku PRIVATE example-gomoku example-team)
