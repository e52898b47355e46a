add_executable(kroton-mpi-tests collectives_test.cpp data_parallel_test.cpp main.cpp manual_test.cpp threads_test.cpp)
target_include_directories(kroton-mpi-tests PRIVATE ..)
target_link_libraries(kroton-mpi-tests PRIVATE Kroton::mpi Catch2::Catch2 manual-samples)

add_executable(kroton-mpi-manual manual_program.cpp)
target_link_libraries(kroton-mpi-manual PRIVATE Kroton::mpi manual-samples)

add_executable(kroton-mpi-failure failure.cpp)
target_link_libraries(kroton-mpi-failure PRIVATE Kroton::mpi)

add_executable(kroton-mpi-thread-level thread_level.cpp)
target_include_directories(kroton-mpi-thread-level PRIVATE ..)
target_link_libraries(kroton-mpi-thread-level PRIVATE Kroton::mpi)

set(mpirun ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})
# Catch2 3 would shuffle the tests, in another way on each rank.
foreach(ranks 1 2 3 4)
  add_test(NAME mpi/${ranks}-ranks COMMAND ${mpirun} ${ranks} $<TARGET_FILE:kroton-mpi-tests> --order decl)
endforeach()
add_output_test(mpi/manual 0 manual_program.txt ${mpirun} 2 $<TARGET_FILE:kroton-mpi-manual>)
foreach(failure throws returns leaves)
  add_output_test(mpi/rank-${failure} 1 ${failure}.txt ${mpirun} 3 $<TARGET_FILE:kroton-mpi-failure> ${failure})
endforeach()
foreach(level single funneled serialized)
  add_output_test(mpi/thread-${level} 0 ${level}.txt ${mpirun} 2 $<TARGET_FILE:kroton-mpi-thread-level> ${level})
endforeach()
if(KROTON_BUILD_EXAMPLES)
  add_test(NAME mpi/train_gomoku-resumes COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kill_and_resume.sh gomoku.bin ${mpirun} 2
           $<TARGET_FILE:train_gomoku> ${CMAKE_CURRENT_SOURCE_DIR}/../examples/games --batch 5 --steps 150)
  add_test(NAME mpi/fashion_mnist-resumes COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kill_and_resume.sh fashion_mnist.svg ${mpirun} 2
           $<TARGET_FILE:fashion_mnist> --epochs 0.7)
endif()

# Open MPI otherwise refuses more ranks than cores, and a container's root.
get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES PROCESSORS 2 TIMEOUT 300 ENVIRONMENT
  "OMPI_MCA_rmaps_base_oversubscribe=1;PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe;OMPI_ALLOW_RUN_AS_ROOT=1;OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1;${open_mpi_leaks}")
