/* Runs until its input ends, in a function that is inlined, so that only debug information knows its name. With an
 * argument it runs in generated x86-64 code instead, and a second is a jitdump to announce. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static inline __attribute__((always_inline)) void secret_function(void)
{
    for (volatile int i = 0; i < 1000000; i++) /* secret text */
        continue;
}

int main(int argc, char **argv)
{
    /* mov $1000000, %ecx; 1: dec %ecx; jnz 1b; ret */
    static const char loop[] = "\xb9\x40\x42\x0f\x00\xff\xc9\x75\xfc\xc3";
    void *page = mmap((void *)0x10000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    void (*generated)(void) = (void (*)(void))memcpy(page, loop, sizeof loop);
    if (argc > 2)
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[2], O_RDONLY), 0);
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    if (write(STDOUT_FILENO, "started\n", 8) != 8)
        return 1;
    for (char byte; read(STDIN_FILENO, &byte, 1) != 0;) {
        if (argc > 1)
            generated();
        else
            secret_function();
    }
    return 0;
}
