/* The memory of Arm's MPS2 board with the AN385 image. */
MEMORY {
    code (rx) : ORIGIN = 0x00000000, LENGTH = 4M
    data (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}

ENTRY(reset)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) } > code
    .rodata : { *(.rodata*) } > code
    /* QEMU loads each section where it belongs, so there is nothing to copy or clear. */
    .data : { *(.data*) *(.bss*) } > data
    stack_top = ORIGIN(data) + LENGTH(data);
}
