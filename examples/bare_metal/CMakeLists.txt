add_executable(export_letters export.cpp)
target_link_libraries(export_letters PRIVATE example-letters)
kroton_add_export(classifier EXPORTER export_letters ARGUMENTS host)

add_executable(bare_metal main.c linux.c)
target_compile_options(bare_metal PRIVATE -ffreestanding -fno-stack-protector)
target_link_options(bare_metal PRIVATE -nostdlib -static)
target_link_libraries(bare_metal PRIVATE classifier)
