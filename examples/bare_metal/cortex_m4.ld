/* A small part: the link fails if the program needs more. QEMU's board has memory at both addresses. */
MEMORY {
  flash (rx) : ORIGIN = 0x00000000, LENGTH = 32K
  ram (rw)   : ORIGIN = 0x20000000, LENGTH = 8K
}

ENTRY(on_reset)

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > flash
  .ARM.exidx : { *(.ARM.exidx*) } > flash
  .data : ALIGN(8) { data_begin = .; *(.data*) . = ALIGN(4); data_end = .; } > ram AT > flash
  .bss : { *(.bss*) . = ALIGN(4); zeros_end = .; } > ram
  data_in_flash = LOADADDR(.data);
  stack_top = ORIGIN(ram) + LENGTH(ram);
}
