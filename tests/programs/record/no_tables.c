/* Spins in assembly that has no unwind table, and hides its caller from every other method too. */
__asm__(".text\n"
        ".type opaque, @function\n"
        "opaque:\n"
        "    mov %rbp, %r8\n"
        "    mov %rsp, %r9\n"
        "    mov $1, %ebp\n"
        "    sub %rsi, %rsp\n"
        "1:  dec %rdi\n"
        "    jnz 1b\n"
        "    mov %r9, %rsp\n"
        "    mov %r8, %rbp\n"
        "    ret\n"
        ".size opaque, . - opaque\n");

void opaque(long rounds, long frame_size);

int main(void)
{
    opaque(500000000, 256);
    return 0;
}
