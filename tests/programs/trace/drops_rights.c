/* Loads a plugin as root, and first calls it as nobody. */
#include <dlfcn.h>
#include <unistd.h>

int main(void)
{
    int (*run)(int) = (int (*)(int))dlsym(dlopen("./plugin.so", RTLD_NOW), "run");
    return setgid(65534) || setuid(65534) || run(1) != 3;
}
