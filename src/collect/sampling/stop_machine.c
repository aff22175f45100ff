/* The part of stop.h that depends on the processor. */
#include "collect/sampling/procfs.h"
#include "collect/sampling/stop.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#if defined(__x86_64__)

enum { CODE_SEGMENT_32 = 0x23, SYSCALL_INSTRUCTION_SIZE = 2, PAGE_BYTES = 4096 };
enum { END_OF_CALLS = -1, ADD_TO_RESULT = -2 };

/* The stack holds, from its top: the calls; END_OF_CALLS; the registers that they overwrite, the result first; the pc;
 * the calls' data; the red zone. A call is a number and six arguments. ADD_TO_RESULT may follow it, with its size and
 * the address of the result. */
__asm__(".pushsection .rodata\n"
        "remote_stub_64:\n"
        "1:  mov %rax, %rcx\n"
        "    pop %rax\n"
        "    test %rax, %rax\n"
        "    js 2f\n"
        "    pop %rdi; pop %rsi; pop %rdx; pop %r10; pop %r8; pop %r9\n"
        "    syscall\n"
        "    jmp 1b\n"
        "2:  inc %rax\n"
        "    jz 4f\n"
        "    pop %rax; pop %rdx\n"
        "    test %rcx, %rcx\n"
        "    js 3f\n"
        "    add %rcx, (%rdx)\n"
        "    cmp %rax, %rcx\n"
        "    je 1b\n"
        "3:  mov %rdx, %rsp\n"
        "4:  pop %rax; pop %rdi; pop %rsi; pop %rdx; pop %r10; pop %r8; pop %r9; pop %rcx; pop %r11\n"
        "    popfq\n"
        "    ret $256\n"
        ".org remote_stub_64 + 64\n"
        ".code32\n"
        "remote_stub_32:\n"
        "1:  mov %eax, %ecx\n"
        "    pop %eax\n"
        "    test %eax, %eax\n"
        "    js 2f\n"
        "    pop %ebx; pop %ecx; pop %edx; pop %esi; pop %edi; pop %ebp\n"
        "    int $0x80\n"
        "    jmp 1b\n"
        "2:  inc %eax\n"
        "    jz 4f\n"
        "    pop %eax; pop %edx\n"
        "    test %ecx, %ecx\n"
        "    js 3f\n"
        "    add %ecx, (%edx)\n"
        "    cmp %eax, %ecx\n"
        "    je 1b\n"
        "3:  mov %edx, %esp\n"
        "4:  pop %eax; pop %ebx; pop %ecx; pop %edx; pop %esi; pop %edi; pop %ebp\n"
        "    popfl\n"
        "    ret $256\n"
        ".org remote_stub_32 + 64\n"
        ".code64\n"
        ".popsection\n");
extern const uint8_t remote_stub_64[REMOTE_STUB_SIZE], remote_stub_32[REMOTE_STUB_SIZE];
static_assert(RED_ZONE_SIZE + REMOTE_DATA_SIZE == 256 && REMOTE_STUB_SIZE == 64, "the stubs assume these sizes");

static bool is_call_instruction(const uint8_t *code)
{
    return memcmp(code, "\x0f\x05", SYSCALL_INSTRUCTION_SIZE) == 0 ||
           memcmp(code, "\xcd\x80", SYSCALL_INSTRUCTION_SIZE) == 0;
}

/* The kernel keeps a call's number even once it has wound the call back or entered a handler, and a signal may come
 * just then. What is in the place of the result is none. */
static void forget_finished_call(struct stop *stop)
{
    struct user_regs_struct *registers = &stop->registers;
    uint8_t code[2 * SYSCALL_INSTRUCTION_SIZE] = {};
    if ((int32_t)registers->orig_rax < 0 ||
        !process_memory_read(stop->tid, registers->rip - SYSCALL_INSTRUCTION_SIZE, code, sizeof code))
        return;
    stop->is_rewound =
        (int32_t)registers->rax == (int32_t)registers->orig_rax && is_call_instruction(code + SYSCALL_INSTRUCTION_SIZE);
    if (stop->is_rewound || !is_call_instruction(code))
        registers->orig_rax = UINT64_MAX;
}

bool stop_read_registers(struct stop *stop)
{
    if (ptrace(PTRACE_GETREGS, stop->tid, 0, &stop->registers) != 0)
        return false;
    if (stop->kind == STOP_SIGNAL || stop->kind == STOP_TRAP || stop->kind == STOP_GROUP)
        forget_finished_call(stop);
    return true;
}

void stop_write_registers(const struct stop *stop)
{
    ptrace(PTRACE_SETREGS, stop->tid, 0, &stop->registers);
}

static bool is_32_bit(const struct stop *stop)
{
    return stop->registers.cs == CODE_SEGMENT_32;
}

static size_t argument_offset(const struct stop *stop, int index)
{
#define AT(name) offsetof(struct user_regs_struct, name)
    static const size_t offsets[][CALL_ARGUMENT_COUNT] = {{AT(rdi), AT(rsi), AT(rdx), AT(r10), AT(r8), AT(r9)},
                                                          {AT(rbx), AT(rcx), AT(rdx), AT(rsi), AT(rdi), AT(rbp)}};
#undef AT
    return offsets[is_32_bit(stop)][index];
}

struct system_call stop_call(const struct stop *stop)
{
    const struct user_regs_struct *registers = &stop->registers;
    struct system_call call = {(int32_t)registers->orig_rax, is_32_bit(stop), .pc = registers->rip,
                               .sp = registers->rsp};
    call.result = call.is_32_bit ? (int32_t)registers->rax : (int64_t)registers->rax;
    for (int i = 0; i < CALL_ARGUMENT_COUNT; i++)
        call.arguments[i] = remote_word_read((const uint8_t *)registers + argument_offset(stop, i), 0, call.is_32_bit);
    return call;
}

uint64_t stop_thread_pointer(const struct stop *stop)
{
    /* A C library's block starts with its own address. Go's does not, and has no stack below it. */
    uint64_t pointer = stop->registers.fs_base, first_word = 0;
    process_memory_read(stop->tid, pointer, &first_word, sizeof first_word);
    return first_word == pointer ? pointer : 0;
}

void stop_set_result(struct stop *stop, int64_t result)
{
    stop->registers.rax = (uint64_t)result;
    stop->is_changed = true;
}

/* The end of the vDSO's last page. Section headers come last in the image, so no code or data is ever there. */
static uint64_t find_room_for_stub(const struct stop *stop)
{
    uint64_t base = remote_auxiliary_value(stop->tid, is_32_bit(stop), AT_SYSINFO_EHDR);
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header;
    if (!base || process_memory_read(stop->tid, base, &header, sizeof header) != sizeof header)
        return 0;
    uint64_t size = is_32_bit(stop) ? header.narrow.e_shoff + header.narrow.e_shnum * sizeof(Elf32_Shdr)
                                    : header.wide.e_shoff + header.wide.e_shnum * sizeof(Elf64_Shdr);
    return size ? base + roundup(size, PAGE_BYTES) - REMOTE_STUB_SIZE : 0;
}

static uint64_t write_stub(const struct stop *stop)
{
    const uint8_t *stub = is_32_bit(stop) ? remote_stub_32 : remote_stub_64;
    uint64_t runtime_addr = find_room_for_stub(stop);
    uint8_t present[REMOTE_STUB_SIZE];
    if (!runtime_addr || process_memory_read(stop->tid, runtime_addr, present, sizeof present) != sizeof present)
        return 0;
    if (memcmp(present, stub, sizeof present) == 0)
        return runtime_addr;
    for (size_t i = 0; i < REMOTE_STUB_SIZE / sizeof(uint64_t); i++)
        if (ptrace(PTRACE_POKETEXT, stop->tid, runtime_addr + i * sizeof(uint64_t), remote_word_read(stub, i, false)))
            return 0;
    return runtime_addr;
}

bool stop_install_stub(const struct stop *stop, uint64_t *stub_addr)
{
    if (!*stub_addr)
        *stub_addr = write_stub(stop);
    return *stub_addr;
}

/* The thread as it should be when the stub is done. A call that the kernel would start again is started from there. */
static struct system_call state_to_restore(const struct stop *stop)
{
    struct system_call call = stop_call(stop);
    if (call.number < 0) {
        call.result = (int64_t)stop->registers.rax;
    } else if (stop->kind == STOP_EXEC) {
        call.result = 0;
    } else if (stop->kind == STOP_CALL_ENTRY || call_will_restart(&call)) {
        call.result = call.result == -ERESTART_RESTARTBLOCK ? call_number(CALL_RESTART, call.is_32_bit) : call.number;
        call.pc -= SYSCALL_INSTRUCTION_SIZE;
    }
    return call;
}

/* Filled from the data downwards. */
struct stub_stack {
    uint8_t bytes[(REMOTE_MAX_CALLS * (4 + CALL_ARGUMENT_COUNT) + 12) * sizeof(uint64_t) + REMOTE_DATA_SIZE];
    size_t unused;
    uint64_t sp;
    bool is_32_bit;
};

/* The first word ends up on top. */
static void push_words(struct stub_stack *stack, const uint64_t *words, size_t count)
{
    size_t size = count * (stack->is_32_bit ? 4 : 8);
    stack->unused -= size;
    stack->sp -= size;
    for (size_t i = 0; i < count; i++)
        remote_word_write(stack->bytes + stack->unused, i, stack->is_32_bit, words[i]);
}

static struct stub_stack lay_out(const struct stop *stop, const struct remote_calls *calls)
{
    struct stub_stack stack = {
        .unused = sizeof stack.bytes - REMOTE_DATA_SIZE, stop_scratch_addr(stop), is_32_bit(stop)};
    memcpy(stack.bytes + stack.unused, calls->data, REMOTE_DATA_SIZE);
    struct system_call saved = state_to_restore(stop);
    push_words(&stack, (uint64_t[]){stop->registers.eflags, saved.pc}, 2);
    if (!saved.is_32_bit)
        push_words(&stack, (uint64_t[]){stop->registers.rcx, stop->registers.r11}, 2);
    push_words(&stack, saved.arguments, CALL_ARGUMENT_COUNT);
    push_words(&stack, &(uint64_t){(uint64_t)saved.result}, 1);
    uint64_t result_addr = stack.sp, next_argument_addr = 0;
    push_words(&stack, &(uint64_t){(uint64_t)END_OF_CALLS}, 1);
    for (size_t i = calls->count; i-- > 0;) {
        struct remote_call call = calls->list[i];
        if (call.size)
            push_words(&stack, (uint64_t[]){(uint64_t)ADD_TO_RESULT, call.size, result_addr}, 3);
        for (size_t j = 0; j < CALL_ARGUMENT_COUNT; j++)
            call.arguments[j] = call.arguments[j] == REMOTE_NEXT_ARGUMENT ? next_argument_addr : call.arguments[j];
        push_words(&stack, call.arguments, CALL_ARGUMENT_COUNT);
        next_argument_addr = stack.sp;
        push_words(&stack, &(uint64_t){(uint64_t)call.number}, 1);
    }
    return stack;
}

bool stop_queue_calls(struct stop *stop, uint64_t *stub_addr, const struct remote_calls *calls)
{
    if (!stop_install_stub(stop, stub_addr))
        return false;
    struct stub_stack stack = lay_out(stop, calls);
    ptrace(PTRACE_PEEKDATA, stop->tid, stack.sp, 0); /* Unlike the write, this makes a stack grow. */
    if (!process_memory_write(stop->tid, stack.sp,
                              (struct bytes){stack.bytes + stack.unused, sizeof stack.bytes - stack.unused}))
        return false;
    /* A call that is being entered cannot be left out without troubling seccomp, so it becomes a harmless one. */
    stop->registers.orig_rax = stop->kind == STOP_CALL_ENTRY ? call_number(CALL_GETPID, is_32_bit(stop)) : -1;
    stop->registers.rsp = stack.sp;
    stop->registers.rip = *stub_addr;
    stop->is_changed = true;
    return true;
}

#else

bool stop_read_registers(struct stop *stop)
{
    struct iovec registers = {&stop->registers, sizeof stop->registers};
    return ptrace(PTRACE_GETREGSET, stop->tid, NT_PRSTATUS, &registers) == 0;
}

void stop_write_registers(const struct stop *stop)
{
    struct iovec registers = {(void *)&stop->registers, sizeof stop->registers};
    ptrace(PTRACE_SETREGSET, stop->tid, NT_PRSTATUS, &registers);
}

struct system_call stop_call(const struct stop *stop)
{
    return (struct system_call){-1, .pc = stop->registers.pc, .sp = stop->registers.sp};
}

uint64_t stop_thread_pointer(const struct stop *stop)
{
    uint64_t pointer = 0;
    ptrace(PTRACE_GETREGSET, stop->tid, NT_ARM_TLS, &(struct iovec){&pointer, sizeof pointer});
    return pointer;
}

void stop_set_result(struct stop *stop, int64_t result)
{
    stop->registers.regs[0] = (uint64_t)result;
    stop->is_changed = true;
}

/* No instruction here can jump back to an arbitrary pc without overwriting a register. */
bool stop_install_stub(const struct stop *stop, uint64_t *stub_addr)
{
    (void)stop, (void)stub_addr;
    return false;
}

bool stop_queue_calls(struct stop *stop, uint64_t *stub_addr, const struct remote_calls *calls)
{
    (void)stop, (void)stub_addr, (void)calls;
    return false;
}

#endif
