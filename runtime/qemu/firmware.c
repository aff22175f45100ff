/* Cortex-M firmware, on one CPU. QEMU abandons a block when it touches a device, so each instruction is hooked too. */
#include "plugin.h"

#define SONDE_DISABLE
#include "sonde.h"

static uint64_t begun;                   /* Instructions so far. */
static uint64_t block_start, block_size; /* In the same terms. */

static void end_block()
{
    if (begun - block_start < block_size)
        stream_write(EVENT_CUT_SHORT, (uint32_t)(begun - block_start));
}

/* Reset leaves all ones there, which is no exception return. */
static bool is_exception_return(uint32_t link)
{
    return link >= 0xffffff80 && link != UINT32_MAX;
}

static void on_block(unsigned, void *data)
{
    end_block();
    block_start = begun;
    block_size = (uintptr_t)data >> 32;
    if (stream_cpu_state() && is_exception_return(registers_sp(stream_cpu_state())[1]))
        stream_write(EVENT_IN_HANDLER, 0);
    stream_write_block((uint32_t)(uintptr_t)data, __builtin_return_address(0));
}

static void on_instruction(unsigned cpu, void *data)
{
    (void)cpu, (void)data;
    if (UNLIKELY(begun == plugin.channel->max_instructions && begun)) {
        end_block();
        plugin.channel->outcome = PLUGIN_REACHED_LIMIT;
        _exit(EXIT_SUCCESS);
    }
    begun++;
}

/* A plugin cannot read the board's memory, so Sonde is given the text's address, and looks in the ELF file. */
static void on_request(unsigned cpu, uint32_t access, uint64_t address, void *request)
{
    (void)cpu, (void)access;
    request_write((unsigned)(uintptr_t)request, (uint32_t)address);
}

/* sonde.h makes a request with these instructions, whose fifth byte says which. */
static unsigned request_ending_at(const uint8_t *end)
{
    uint8_t pattern[] = {0xd2, 0x46, 0xdb, 0x46, end[-4], 0x21, 0x01, 0x78};
    return memcmp(end - sizeof pattern, pattern, sizeof pattern) == 0 ? end[-4] : 0;
}

void firmware_hook_block(struct qemu_block *block, uint32_t record, struct bytes sizes, struct bytes code)
{
    enum { REQUEST_SIZE = 8 };
    qemu_plugin_register_vcpu_tb_exec_cb(block, on_block, QEMU_NO_REGISTERS,
                                         (void *)(uintptr_t)id_pair((uint32_t)sizes.size, record));
    static struct id_map requests; /* By address, since a timer may cut a later block in the middle of one. */
    for (size_t i = 0, end = 0; i < sizes.size && (end += sizes.data[i]) <= code.size; i++) {
        struct qemu_instruction *instruction = qemu_plugin_tb_get_insn(block, i);
        qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_instruction, QEMU_NO_REGISTERS, nullptr);
        uint64_t address = qemu_plugin_insn_vaddr(instruction);
        if (end >= REQUEST_SIZE && request_ending_at(code.data + end))
            id_map_set(&requests, address, request_ending_at(code.data + end));
        uint32_t request = id_map_find(&requests, address);
        if (request != NO_ID)
            qemu_plugin_register_vcpu_mem_cb(instruction, on_request, QEMU_NO_REGISTERS, QEMU_ALL_ACCESSES,
                                             (void *)(uintptr_t)request);
    }
}
