add_output_test(examples/basics 0 basics.txt $<TARGET_FILE:basics>)
add_output_test(examples/rosenbrock 0 rosenbrock.txt $<TARGET_FILE:rosenbrock>)
add_output_test(examples/rosenbrock-diverges 1 rosenbrock-diverges.txt $<TARGET_FILE:rosenbrock> 3 3)
