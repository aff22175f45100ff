#include "collect/sampling/transfers.h"

#include "collect/sampling/procfs.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

enum {
    MEMORY_DEVICES = 1,           /* The major number of /dev/zero and /dev/urandom. */
    LARGEST_TRANSFER = 0x7ffff000 /* The kernel moves no more in one call. */
};

/* The words of a struct iovec, and of a struct msghdr. */
enum { PIECE_ADDR, PIECE_SIZE, PIECE_WORDS };
enum { MESSAGE_PIECES = 2, MESSAGE_PIECE_COUNT, MESSAGE_CONTROL, MESSAGE_WORDS = 7 };

struct transfer {
    const struct stop *stop;
    struct system_call call;
    size_t word_size;
    struct remote_calls *rest;
};

/* Returns its arguments, which start as those of the call that was cut short. */
static uint64_t *add_call(const struct transfer *transfer, uint64_t size)
{
    struct remote_call *call = &transfer->rest->list[transfer->rest->count++];
    *call = (struct remote_call){transfer->call.number, .size = size};
    return memcpy(call->arguments, transfer->call.arguments, sizeof call->arguments);
}

/* For a call that itself keeps track of where it has got to. */
static bool plan_count(const struct transfer *transfer, int size_argument)
{
    uint64_t size = transfer->call.arguments[size_argument], done = (uint64_t)transfer->call.result;
    if (done >= size)
        return false;
    add_call(transfer, size - done)[size_argument] = size - done;
    return true;
}

static bool plan_buffer(const struct transfer *transfer, int buffer_argument)
{
    if (!plan_count(transfer, buffer_argument + 1))
        return false;
    transfer->rest->list[0].arguments[buffer_argument] += (uint64_t)transfer->call.result;
    return true;
}

static void add_call_for_pieces(const struct transfer *transfer, bool in_message, uint64_t pieces_addr, uint64_t count,
                                uint64_t size)
{
    size_t message = PIECE_WORDS + transfer->rest->count * MESSAGE_WORDS;
    uint64_t *arguments = add_call(transfer, size);
    if (!in_message) {
        arguments[1] = pieces_addr;
        arguments[2] = count;
        return;
    }
    /* The address and the control data went with the first part. */
    arguments[1] = stop_scratch_addr(transfer->stop) + message * transfer->word_size;
    remote_word_write(transfer->rest->data, message + MESSAGE_PIECES, transfer->call.is_32_bit, pieces_addr);
    remote_word_write(transfer->rest->data, message + MESSAGE_PIECE_COUNT, transfer->call.is_32_bit, count);
}

/* One call finishes the piece that was begun, and another takes the rest of the program's own list. */
static bool plan_pieces(const struct transfer *transfer, bool in_message, uint64_t pieces_addr, uint64_t count)
{
    static_assert((PIECE_WORDS + 2 * MESSAGE_WORDS) * sizeof(uint64_t) <= REMOTE_DATA_SIZE, "the data must fit");
    bool is_32_bit = transfer->call.is_32_bit;
    uint8_t pieces[IOV_MAX * sizeof(struct iovec)];
    size_t piece_size = PIECE_WORDS * transfer->word_size;
    if (count > IOV_MAX ||
        process_memory_read(transfer->stop->tid, pieces_addr, pieces, count * piece_size) != count * piece_size)
        return false;
    uint64_t done = (uint64_t)transfer->call.result;
    for (size_t i = 0; i < count; i++) {
        uint64_t size = remote_word_read(pieces + i * piece_size, PIECE_SIZE, is_32_bit);
        if (done >= size) {
            done -= size;
            continue;
        }
        remote_word_write(transfer->rest->data, PIECE_ADDR, is_32_bit,
                          remote_word_read(pieces + i * piece_size, PIECE_ADDR, is_32_bit) + done);
        remote_word_write(transfer->rest->data, PIECE_SIZE, is_32_bit, size - done);
        add_call_for_pieces(transfer, in_message, stop_scratch_addr(transfer->stop), 1, size - done);
        if (++i < count)
            add_call_for_pieces(transfer, in_message, pieces_addr + i * piece_size, count - i, LARGEST_TRANSFER);
        return true;
    }
    return false;
}

static bool plan_message(const struct transfer *transfer, bool receives)
{
    uint8_t message[MESSAGE_WORDS * sizeof(uint64_t)] = {};
    bool is_32_bit = transfer->call.is_32_bit;
    process_memory_read(transfer->stop->tid, transfer->call.arguments[1], message, MESSAGE_WORDS * transfer->word_size);
    /* Control data that came with the rest would be lost. */
    if (receives && remote_word_read(message, MESSAGE_CONTROL, is_32_bit))
        return false;
    return plan_pieces(transfer, true, remote_word_read(message, MESSAGE_PIECES, is_32_bit),
                       remote_word_read(message, MESSAGE_PIECE_COUNT, is_32_bit));
}

static struct stat file_in_argument(const struct transfer *transfer, int argument)
{
    return procfs_descriptor_status(transfer->stop->tid, (int)transfer->call.arguments[argument]);
}

static bool reads_memory_device(const struct transfer *transfer)
{
    struct stat file = file_in_argument(transfer, 0);
    return S_ISCHR(file.st_mode) && major(file.st_rdev) == MEMORY_DEVICES;
}

static bool receives_all(uint64_t flags)
{
    return (flags & (MSG_WAITALL | MSG_PEEK | MSG_ERRQUEUE)) == MSG_WAITALL;
}

/* Into a pipe, a splice moves only what fits. Out of one, it moves only what is there, and so must not wait for more.
 */
static bool plan_splice(const struct transfer *transfer)
{
    if (!plan_count(transfer, 4) || S_ISFIFO(file_in_argument(transfer, 2).st_mode))
        return false;
    transfer->rest->list[0].arguments[5] |= SPLICE_F_NONBLOCK;
    return true;
}

bool transfer_plan_rest(const struct stop *stop, struct remote_calls *calls)
{
    struct system_call call = stop_call(stop);
    if (call.result <= 0 || call.result >= LARGEST_TRANSFER)
        return false;
    *calls = (struct remote_calls){};
    const struct transfer transfer = {stop, call, call.is_32_bit ? 4 : 8, calls};
    const uint64_t *arguments = call.arguments;
    switch (call_describe(&call).name) {
    case CALL_GETRANDOM:
        return plan_buffer(&transfer, 0);
    case CALL_READ:
        return plan_buffer(&transfer, 1) && reads_memory_device(&transfer);
    case CALL_READV:
        return plan_pieces(&transfer, false, arguments[1], arguments[2]) && reads_memory_device(&transfer);
    case CALL_WRITE:
        return plan_buffer(&transfer, 1);
    case CALL_WRITEV:
        return plan_pieces(&transfer, false, arguments[1], arguments[2]);
    case CALL_RECVFROM:
        return receives_all(arguments[3]) && plan_buffer(&transfer, 1);
    case CALL_RECVMSG:
        return receives_all(arguments[2]) && plan_message(&transfer, true);
    case CALL_SENDTO: /* A program that sends without copying counts its calls. */
        return !(arguments[3] & MSG_ZEROCOPY) && plan_buffer(&transfer, 1);
    case CALL_SENDMSG:
        return !(arguments[2] & MSG_ZEROCOPY) && plan_message(&transfer, false);
    case CALL_SENDFILE:
        return plan_count(&transfer, 3) && !S_ISFIFO(file_in_argument(&transfer, 0).st_mode);
    case CALL_SPLICE:
        return plan_splice(&transfer);
    case CALL_COPY_FILE_RANGE:
        return plan_count(&transfer, 4);
    default:
        return false;
    }
}
