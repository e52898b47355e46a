add_executable(export_attitude export.cpp)
target_link_libraries(export_attitude PRIVATE Kroton::kroton)
kroton_add_export(attitude EXPORTER export_attitude ARGUMENTS host)

add_executable(attitude_filter main.c ../bare_metal/linux.c)
target_compile_options(attitude_filter PRIVATE -ffreestanding -fno-stack-protector)
target_link_options(attitude_filter PRIVATE -nostdlib -static)
target_link_libraries(attitude_filter PRIVATE attitude)
