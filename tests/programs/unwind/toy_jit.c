/* Generates x86-64 code, in which "caller" calls "first" and later "second" at one address, and describes it in a
 * "map", a "dump", or a "buffered-dump" that is written out only on exit. A second argument adds that many functions
 * that never run. */
#include "spin.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static FILE *file;
static int is_map, is_buffered;

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void open_file(void)
{
    char path[64];
    snprintf(path, sizeof path, is_map ? "/tmp/perf-%d.map" : "jit-%d.dump", getpid());
    puts(path);
    file = fopen(path, "w+");
    if (is_map)
        return;
    struct {
        uint32_t magic, version, size, machine, padding, pid;
        uint64_t time, flags;
    } header = {0x4a695444, 1, sizeof header, 62, 0, (uint32_t)getpid(), now_ns(), 0};
    fwrite(&header, sizeof header, 1, file);
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) == MAP_FAILED)
        exit(1);
}

static void generate(char *place, const char *name, const char *code, size_t size)
{
    static uint64_t index;
    memcpy(place, code, size);
    if (is_map) {
        fprintf(file, "%lx %zx %s\n", (unsigned long)place, size, name);
        return;
    }
    struct {
        uint32_t type, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t vma, address, code_size, index;
    } load = {0,
              (uint32_t)(sizeof load + strlen(name) + 1 + size),
              now_ns(),
              0,
              0,
              (uint64_t)place,
              (uint64_t)place,
              size,
              index++};
    fwrite(&load, sizeof load, 1, file);
    fwrite(name, strlen(name) + 1, 1, file);
    fwrite(code, size, 1, file);
}

KEEP static void run_generated(char *place)
{
    if (!is_buffered)
        fflush(file);
#ifdef UNFRAMED
    place += 32; /* Past "caller". */
#endif
    FOR_MS(80)
    ((void (*)(long))place)(500000);
}

int main(int count, char **arguments)
{
    static const char caller[] = "\x55\x48\x89\xe5\xe8\x17\x00\x00\x00\x5d\xc3"; /* With a frame; calls +32. */
    static const char loop[] = "\x48\xff\xcf\x75\xfb\xc3";                       /* With none. */
    is_map = strcmp(arguments[1], "map") == 0;
    is_buffered = strcmp(arguments[1], "buffered-dump") == 0;
    size_t idle = count > 2 ? strtoul(arguments[2], NULL, 10) : 0;
    open_file();
    char *code = mmap(NULL, 64 + 16 * idle, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = idle; i-- > 0;) {
        char name[32];
        snprintf(name, sizeof name, "idle_%zu", i);
        generate(code + 64 + 16 * i, name, loop, sizeof loop - 1);
    }
    generate(code, "caller", caller, sizeof caller - 1);
    generate(code + 32, "first", loop, sizeof loop - 1);
    run_generated(code);
    generate(code + (is_map ? 40 : 32), "second", loop, sizeof loop - 1); /* A map cannot say when. */
    code[5] += is_map ? 8 : 0;
    run_generated(code);
    return fclose(file);
}
