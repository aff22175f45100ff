/* Marks, pauses and zones for programs measured by Sonde. MIT licence.
 *
 * This header is all there is: it needs no library, works in C and C++, and does nothing when the program is not
 * being measured. The functions leave errno alone, and any thread or signal handler may call them.
 * Define SONDE_DISABLE to compile them away.
 *
 *     sonde_mark(text)        notes this moment on the thread's timeline
 *     sonde_pause()           stops measuring, on all threads of the process
 *     sonde_resume()          starts again
 *     sonde_zone_begin(name)  opens a named frame on this thread's stack
 *     sonde_zone_end()        closes the newest one
 *
 * Text is copied at once, up to SONDE_MAX_TEXT bytes. Names that end in an underscore are private. */
#ifndef SONDE_H
#define SONDE_H

#define SONDE_MAX_TEXT 255

enum { SONDE_MARK_ = 1, SONDE_PAUSE_, SONDE_RESUME_, SONDE_ZONE_BEGIN_, SONDE_ZONE_END_ };

/* Sonde sets this variable to "trace", or to the absolute path of a file to append messages to. */
#define SONDE_CHANNEL_VARIABLE_ "SONDE_CHANNEL"
#define SONDE_MAX_PATH_ 255
/* The first argument of the getpid call that carries a request to the emulator; the request and its text follow. */
#define SONDE_EMULATE_MAGIC_ 0x50de50de

/* One write holds the fields before `text`, then `length` bytes of it. The time is on CLOCK_MONOTONIC. */
struct sonde_message_ {
    unsigned seconds, nanoseconds;
    int pid, tid;
    unsigned short request, length;
    char text[SONDE_MAX_TEXT + 1];
};

#if defined(__GNUC__)
#pragma GCC system_header
#define SONDE_INLINE_ static __inline__ __attribute__((__always_inline__, __no_instrument_function__))
#else
#define SONDE_INLINE_ static
#endif

#if !defined(SONDE_DISABLE) && defined(__GNUC__) && defined(__linux__) && __STDC_HOSTED__ && \
    (defined(__LP64__) ? defined(__x86_64__) || defined(__aarch64__) || defined(__riscv) \
                       : defined(__i386__) || defined(__arm__))

#include <sys/syscall.h>

#define SONDE_HELPER_ static __attribute__((__noinline__, __no_instrument_function__, __unused__))

#ifdef __cplusplus
extern "C" {
#endif

/* Made directly, a system call sets no errno and adds no frame. */
SONDE_INLINE_ long sonde_system_call_(long number, long first, long second, long third)
{
#if defined(__x86_64__)
    __asm__ __volatile__("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
#elif defined(__i386__)
    __asm__ __volatile__("int {$0x80|0x80}" : "+a"(number) : "b"(first), "c"(second), "d"(third) : "memory");
    return number;
#elif defined(__aarch64__)
    register long x0 __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    register long x8 __asm__("x8") = number;
    __asm__ __volatile__("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x8) : "memory");
    return x0;
#elif defined(__arm__)
    /* The number goes in r7, which Thumb code may be using as its frame pointer. */
    register long r0 __asm__("r0") = first, r1 __asm__("r1") = second, r2 __asm__("r2") = third;
    register long r3 __asm__("r3") = number;
    __asm__ __volatile__("mov ip, r7; mov r7, r3; svc 0; mov r7, ip"
                         : "+r"(r0)
                         : "r"(r1), "r"(r2), "r"(r3)
                         : "ip", "memory");
    return r0;
#else
    register long a0 __asm__("a0") = first, a1 __asm__("a1") = second, a2 __asm__("a2") = third;
    register long a7 __asm__("a7") = number;
    __asm__ __volatile__("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
    return a0;
#endif
}

/* The variable must not make a setuid program write to a file. */
extern char *sonde_getenv_(const char *name) __asm__("secure_getenv");
/* The tracing runtime takes a request where the hook expects a function. */
static void sonde_trace_hook_(long request, const char *text) __attribute__((__weakref__("__cyg_profile_func_enter")));

/* A copy of the variable, since programs clear and overwrite their environment. "-" when it is not set. */
static char sonde_channel_[SONDE_MAX_PATH_ + 1];

SONDE_HELPER_ __attribute__((__constructor__(101))) void sonde_find_channel_(void)
{
    const char *value = sonde_getenv_(SONDE_CHANNEL_VARIABLE_);
    int i;
    if (!value || !*value)
        value = "-";
    for (i = 1; i < SONDE_MAX_PATH_ && value[i]; i++)
        sonde_channel_[i] = value[i];
    sonde_channel_[0] = value[0];
    /* The emulator leaves the environment alone, and answers request 0 by storing an 'e'. */
    sonde_system_call_(__NR_getpid, SONDE_EMULATE_MAGIC_, 0, (long)sonde_channel_);
}

SONDE_HELPER_ void sonde_append_message_(int request, const char *text)
{
    const long monotonic = 1, working_directory = -100, write_append_nonblock_cloexec = 02006001;
    struct sonde_message_ message;
    long now[2], fd;
    now[0] = now[1] = 0;
    sonde_system_call_(__NR_clock_gettime, monotonic, (long)now, 0);
    message.seconds = (unsigned)now[0];
    message.nanoseconds = (unsigned)now[1];
    message.pid = (int)sonde_system_call_(__NR_getpid, 0, 0, 0);
    message.tid = (int)sonde_system_call_(__NR_gettid, 0, 0, 0);
    message.request = (unsigned short)request;
    for (message.length = 0; message.length < SONDE_MAX_TEXT && text[message.length]; message.length++)
        message.text[message.length] = text[message.length];
    /* A descriptor kept open would be one that the program could notice, close or reuse. */
    fd = sonde_system_call_(__NR_openat, working_directory, (long)sonde_channel_, write_append_nonblock_cloexec);
    if (fd < 0)
        return;
    sonde_system_call_(__NR_write, fd, (long)&message, message.text + message.length - (char *)&message);
    sonde_system_call_(__NR_close, fd, 0, 0);
}

SONDE_INLINE_ void sonde_request_(int request, const char *text)
{
    if (sonde_channel_[0] == 't' && sonde_trace_hook_)
        sonde_trace_hook_(request, text);
    else if (sonde_channel_[0] == 'e')
        sonde_system_call_(__NR_getpid, SONDE_EMULATE_MAGIC_, request, (long)text);
    else if (sonde_channel_[0] == '/')
        sonde_append_message_(request, text);
    __asm__ __volatile__(""); /* As a tail call, the hook would seem to come from the caller's caller. */
}

#ifdef __cplusplus
}
#endif

#elif !defined(SONDE_DISABLE) && defined(__GNUC__) && defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'

/* Firmware has no system calls. The emulator knows these four harmless instructions, and sees the address that the
 * last one loads: mov r10, r10; mov r11, r11; movs r1, #request; ldrb r1, [r0]. */
#define sonde_request_(request, text) \
    do { \
        register const char *r0 __asm__("r0") = (text); \
        __asm__ __volatile__(".balign 8; .inst.n 0x46d2, 0x46db, 0x2100 + %c1, 0x7801" \
                             : \
                             : "r"(r0), "i"(request) \
                             : "r1", "cc", "memory"); \
    } while (0)

#else
#define sonde_request_(request, text) ((void)(text))
#endif

SONDE_INLINE_ void sonde_mark(const char *text)
{
    sonde_request_(SONDE_MARK_, text ? text : "");
}

SONDE_INLINE_ void sonde_pause(void)
{
    sonde_request_(SONDE_PAUSE_, "");
}

SONDE_INLINE_ void sonde_resume(void)
{
    sonde_request_(SONDE_RESUME_, "");
}

SONDE_INLINE_ void sonde_zone_begin(const char *name)
{
    sonde_request_(SONDE_ZONE_BEGIN_, name ? name : "");
}

SONDE_INLINE_ void sonde_zone_end(void)
{
    sonde_request_(SONDE_ZONE_END_, "");
}

#endif
