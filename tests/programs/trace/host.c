/* Loads, runs and unloads each plugin in turn, three times over. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int total = 0;
    for (int i = 0; i < 3 * (argc - 1); i++) {
        void *plugin = dlopen(argv[1 + i % (argc - 1)], RTLD_LAZY);
        total = ((int (*)(int))dlsym(plugin, "run"))(total);
        dlclose(plugin);
    }
    printf("%d\n", total);
    return 0;
}
