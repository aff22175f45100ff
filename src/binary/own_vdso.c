#include "binary/own_vdso.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static struct bytes native_image()
{
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)getauxval(AT_SYSINFO_EHDR);
    return (struct bytes){(const uint8_t *)header,
                          header ? header->e_shoff + (size_t)header->e_shnum * header->e_shentsize : 0};
}

#ifdef __x86_64__
#include <asm/prctl.h>

/* The image comes after a few pages of data. */
enum { VDSO_32_ADDRESS = 1 << 30, VDSO_32_REACH = 256 << 10, VDSO_PAGE_SIZE = 4096 };

/* A process has one vDSO, but may exchange it for the other kind. `maps` is its own, as in /proc. */
[[noreturn]] static void send_32_bit_image(char *maps, int fd)
{
    for (char *line; (line = strsep(&maps, "\n"));) {
        char *dash;
        uintptr_t start = strtoull(line, &dash, 16);
        if (strstr(line, " [vdso]") || strstr(line, " [vvar"))
            munmap((void *)start, strtoull(dash + 1, nullptr, 16) - start);
    }
    /* Reading some of the pages would be a fault, where writing them is only an error. */
    if (syscall(SYS_arch_prctl, ARCH_MAP_VDSO_32, VDSO_32_ADDRESS) >= 0)
        for (uintptr_t offset = 0; offset < VDSO_32_REACH; offset += VDSO_PAGE_SIZE)
            file_write_all(fd, (struct bytes){(const uint8_t *)(VDSO_32_ADDRESS + offset), VDSO_PAGE_SIZE});
    syscall(SYS_exit_group, 0);
    unreachable();
}

static struct bytes fetch_32_bit_image(struct buffer *storage)
{
    AUTO_VECTOR struct buffer maps = {};
    error_destroy(file_read("/proc/self/maps", &maps));
    char *text = buffer_string(&maps);
    AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
    pid_t child = fd < 0 ? -1 : _Fork();
    if (child == 0)
        send_32_bit_image(text, fd);
    if (child < 0)
        return (struct bytes){};
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
    AUTO_FREE char *path = memory_printf("/proc/self/fd/%d", fd);
    error_destroy(file_read(path, storage));
    struct bytes image = buffer_bytes(storage);
    while (image.size && !bytes_start_with(image, ELFMAG))
        image = bytes_slice(image, VDSO_PAGE_SIZE, SIZE_MAX);
    return image;
}
#else
static struct bytes fetch_32_bit_image(struct buffer *storage)
{
    return buffer_bytes(storage);
}
#endif

struct binary *own_vdso_open(struct binary_finder *finder, const char *path)
{
    AUTO_VECTOR struct buffer storage = {};
    struct bytes image = strcmp(path, VDSO_32_PATH) == 0 ? fetch_32_bit_image(&storage) : native_image();
    struct binary *binary = nullptr;
    error_destroy(binary_open_memory(finder, image, path, &binary));
    return binary;
}
