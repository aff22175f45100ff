/* Becomes nobody, then runs the library that it is given. */
#include <dlfcn.h>
#include <unistd.h>

static void nothing(void)
{
}

int main(int argc, char **argv)
{
    if (argc != 2 || setgid(65534) != 0 || setuid(65534) != 0)
        return 1;
    void (*entry)(void (*)(void)) = dlsym(dlopen(argv[1], RTLD_NOW), "entry");
    entry(nothing);
    return 0;
}
