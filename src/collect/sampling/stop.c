#include "collect/sampling/stop.h"

#include "collect/sampling/procfs.h"

#include <signal.h>
#include <sys/ptrace.h>

enum { SYSCALL_ENTRY_MESSAGE = 1 };

void remote_word_write(uint8_t *words, size_t index, bool is_32_bit, uint64_t value)
{
    size_t size = is_32_bit ? 4 : 8;
    memcpy(words + index * size, &value, size);
}

uint64_t remote_word_read(const uint8_t *words, size_t index, bool is_32_bit)
{
    size_t size = is_32_bit ? 4 : 8;
    uint64_t value = 0;
    memcpy(&value, words + index * size, size);
    return value;
}

uint64_t remote_auxiliary_value(pid_t tid, bool is_32_bit, uint64_t type)
{
    AUTO_VECTOR struct buffer vector = {};
    procfs_read(tid, "auxv", &vector);
    for (size_t i = 0; i + 1 < vector.count / (is_32_bit ? 4 : 8); i += 2)
        if (remote_word_read(vector.items, i, is_32_bit) == type)
            return remote_word_read(vector.items, i + 1, is_32_bit);
    return 0;
}

uint64_t stop_scratch_addr(const struct stop *stop)
{
    return stop_call(stop).sp - RED_ZONE_SIZE - REMOTE_DATA_SIZE;
}

static unsigned long event_message(pid_t tid)
{
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, tid, 0, &message);
    return message;
}

pid_t stop_other_thread(const struct stop *stop)
{
    return (pid_t)event_message(stop->tid);
}

static enum stop_kind kind_of_stop(pid_t tid, int status)
{
    switch (status >> 8) {
    case 0:
        if (status != (SIGTRAP | 0x80))
            return STOP_SIGNAL;
        return event_message(tid) == SYSCALL_ENTRY_MESSAGE ? STOP_CALL_ENTRY : STOP_CALL_EXIT;
    case PTRACE_EVENT_STOP:
        return (status & 0xff) == SIGTRAP ? STOP_TRAP : STOP_GROUP;
    case PTRACE_EVENT_EXEC:
        return STOP_EXEC;
    default:
        return STOP_CLONE;
    }
}

bool stop_init(struct stop *stop, pid_t tid, int status)
{
    *stop = (struct stop){tid, kind_of_stop(tid, status)};
    stop->signal = stop->kind == STOP_SIGNAL ? status : 0;
    return stop_read_registers(stop);
}

bool stop_end(struct stop *stop, int request)
{
    if (stop->is_changed)
        stop_write_registers(stop);
    return ptrace(request, stop->tid, 0, (long)stop->signal) == 0;
}
