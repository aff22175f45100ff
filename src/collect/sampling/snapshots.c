/* The part of targets.h that copies stacks. The whole stack is copied at once and unwound later, so that a thread
 * stays stopped only for the copy, and every frame of a sample comes from one moment. */
#include "collect/sampling/targets.h"

#include "stacks/unwind_cpu.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum { PAGE_BYTES = 4096, TOP_MARGIN = 64, COPY_STEP = 1 << 20 };

/* 0 unless `sp` seems to lie in the stack that the thread began on. The C library puts that just below the thread's
 * control block. If it only seems so, a guard page ends the copy. */
static uint64_t top_of_own_stack(struct target *target, uint64_t sp)
{
    if (target->thread_pointer - sp < MAX_STACK_SIZE)
        return target->thread_pointer;
    uint64_t start = target->tid == target->process->pid ? target_stack_start(target) : 0;
    return start - sp < MAX_STACK_SIZE ? start + TOP_MARGIN : 0;
}

static struct snapshot_region copy_stack(struct buffer *out, struct target *target, uint64_t sp)
{
    /* An epilogue's rules can still point at registers that it has popped. */
    struct snapshot_region region = {sp - MIN(sp % PAGE_BYTES, RED_ZONE_SIZE)};
    uint64_t top = top_of_own_stack(target, sp);
    uint64_t wanted = top ? top - region.runtime_addr : target->reach;
    region.is_top_known = top;
    for (bool is_readable = true; is_readable && region.size < wanted;) {
        size_t step = MIN(wanted - region.size, COPY_STEP);
        vector_reserve(out, step);
        size_t size =
            process_memory_read(target->tid, region.runtime_addr + region.size, out->items + out->count, step);
        out->count += size;
        region.size += size;
        is_readable = size == step;
    }
    return region;
}

/* Where the chain of frame pointers leaves the copy. If the code keeps none, that is anywhere. */
static uint64_t follow_frame_pointers(const struct unwind_registers *registers, struct snapshot_region region,
                                      const uint8_t *copy)
{
    const struct unwind_cpu *cpu = unwind_cpu_of(registers->isa);
    uint64_t fp = registers->values[cpu->fp];
    for (uint64_t last = 0; fp > last && fp >= region.runtime_addr &&
                            fp - region.runtime_addr + 2 * (uint64_t)cpu->word_size <= region.size;) {
        last = fp;
        fp = remote_word_read(copy + (fp - region.runtime_addr), 0, cpu->word_size == 4);
    }
    return fp;
}

struct snapshot target_begin_snapshot(struct targets *targets, struct target *target, enum message_kind kind,
                                      uint64_t value, const struct unwind_registers *registers)
{
    target_update_maps(targets, target);
    target_begin_message(targets, target, kind, value);
    struct buffer *out = &targets->mailbox->filling;
    size_t start = out->count;
    struct snapshot snapshot = {*registers};
    vector_extend(out, sizeof snapshot);
    uint64_t sp = unwind_registers_sp(registers);
    snapshot.regions[0] = copy_stack(out, target, sp);
    if (target->signalled_sp && !top_of_own_stack(target, sp))
        snapshot.regions[1] = copy_stack(out, target, target->signalled_sp);
    else if (target->process->switches_stacks)
        snapshot.regions[1] = copy_stack(
            out, target, follow_frame_pointers(registers, snapshot.regions[0], out->items + start + sizeof snapshot));
    memcpy(out->items + start, &snapshot, sizeof snapshot);
    return snapshot;
}

static void learn_thread_pointer(struct target *target, const struct stop *stop)
{
    if (!target->thread_pointer)
        target->thread_pointer = stop_thread_pointer(stop);
}

struct snapshot target_post_snapshot(struct targets *targets, struct target *target, const struct stop *stop,
                                     enum message_kind kind, uint64_t value)
{
    struct user_regs_struct raw;
    struct iovec set = {&raw, sizeof raw};
    struct unwind_registers registers;
    if (ptrace(PTRACE_GETREGSET, target->tid, NT_PRSTATUS, &set) != 0 ||
        !unwind_registers_from_regset((struct bytes){set.iov_base, set.iov_len}, &registers))
        return (struct snapshot){};
    learn_thread_pointer(target, stop);
    struct snapshot snapshot = target_begin_snapshot(targets, target, kind, value, &registers);
    mailbox_end(targets->mailbox);
    return snapshot;
}

void target_notice_signal(struct target *target, const struct stop *stop)
{
    learn_thread_pointer(target, stop);
    uint64_t sp = stop_call(stop).sp;
    if (top_of_own_stack(target, sp))
        target->signalled_sp = sp;
}
