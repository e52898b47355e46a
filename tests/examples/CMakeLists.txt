add_output_test(examples/basics 0 basics.txt $<TARGET_FILE:basics>)
add_output_test(examples/rosenbrock 0 rosenbrock.txt $<TARGET_FILE:rosenbrock>)
add_output_test(examples/rosenbrock-diverges 1 rosenbrock-diverges.txt $<TARGET_FILE:rosenbrock> 3 3)
add_output_test(examples/eight_schools 0 eight_schools.txt $<TARGET_FILE:eight_schools> --draws 100000)
add_output_test(examples/logistic_regression 0 logistic_regression.txt $<TARGET_FILE:logistic_regression>)
add_output_test(examples/newton 0 newton.txt $<TARGET_FILE:newton>)
add_output_test(examples/pendulum 0 pendulum.txt $<TARGET_FILE:pendulum>)
add_output_test(examples/predator_prey 0 predator_prey.txt $<TARGET_FILE:predator_prey>)
add_output_test(examples/kalman 0 kalman.txt $<TARGET_FILE:kalman>)
add_output_test(examples/letters 0 letters.txt $<TARGET_FILE:letters>)
add_output_test(examples/letters-untrained 1 letters-untrained.txt $<TARGET_FILE:letters> --steps 0)
add_output_test(examples/letters-help 0 letters-help.txt $<TARGET_FILE:letters> --help)
add_output_test(examples/letters_threads 0 letters_threads.txt $<TARGET_FILE:letters_threads>)
add_output_test(examples/words 0 words.txt $<TARGET_FILE:words>)
add_output_test(examples/words-untrained 1 words-untrained.txt $<TARGET_FILE:words> --steps 0)

if(TARGET bundle_adjustment)
  add_output_test(examples/bundle_adjustment 0 bundle_adjustment.txt $<TARGET_FILE:bundle_adjustment> --points 500)
endif()
if(TARGET cart_pole)
  add_output_test(examples/cart_pole 0 cart_pole.txt $<TARGET_FILE:cart_pole> --steps 30 --check)
endif()

if(TARGET Kroton::mpi)
  add_output_test(examples/fashion_mnist 0 fashion_mnist.txt $<TARGET_FILE:fashion_mnist> --epochs 0.1)
  add_output_test(examples/fashion_mnist-no-data 2 fashion_mnist-no-data.txt $<TARGET_FILE:fashion_mnist> --data missing)
  add_output_test(examples/train_gomoku 0 train_gomoku.txt $<TARGET_FILE:train_gomoku> ${CMAKE_CURRENT_SOURCE_DIR}/games
                  --steps 1)
  add_output_test(examples/train_gomoku-no-games 2 train_gomoku-no-games.txt $<TARGET_FILE:train_gomoku>
                  ${PROJECT_SOURCE_DIR}/cmake)
  set_tests_properties(examples/fashion_mnist examples/fashion_mnist-no-data examples/train_gomoku examples/train_gomoku-no-games
                       PROPERTIES ENVIRONMENT ${open_mpi_leaks})
endif()

add_output_test(examples/bare_metal 0 bare_metal.txt $<TARGET_FILE:bare_metal>)
foreach(target aarch64 cortex-m4)
  add_output_test(examples/bare_metal/${target} 0 bare_metal.txt ${PROJECT_SOURCE_DIR}/examples/bare_metal/emulate
                  $<TARGET_FILE:export_letters> ${target})
endforeach()
add_output_test(examples/attitude 0 attitude.txt $<TARGET_FILE:attitude_filter>)
add_output_test(examples/attitude/cortex-m4 0 attitude.txt ${PROJECT_SOURCE_DIR}/examples/bare_metal/emulate
                $<TARGET_FILE:export_attitude> cortex-m4 attitude ${PROJECT_SOURCE_DIR}/examples/attitude/main.c)

# What the examples read, write and show.
add_catch_program(kroton-example-tests diagnostics_test.cpp engine_network_test.cpp engine_test.cpp gomoku_test.cpp idx_test.cpp plot_test.cpp progress_test.cpp)
target_include_directories(kroton-example-tests PRIVATE ..)
target_link_libraries(kroton-example-tests PRIVATE example-engine example-gomoku example-idx example-nuts)
set_property(SOURCE engine_network_test.cpp PROPERTY COMPILE_DEFINITIONS KROTON_ENGINE="$<TARGET_FILE:gomoku_engine>")
add_dependencies(kroton-example-tests gomoku_engine)
add_test(NAME examples/files COMMAND kroton-example-tests)
