/* Loading, and what happens when QEMU translates a block. */
#include "plugin.h"

#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>

/* Only a hint. In the usual place, the channel would lie between the plugin and the code that QEMU generates, which
 * then could not reach the hook with a direct call. */
#define CHANNEL_ADDRESS ((void *)0x300000000000)

struct plugin plugin;
int qemu_plugin_version;

/* No one version suits every QEMU, but QEMU reads the variable only after constructors have run. */
__attribute__((constructor)) static void choose_version()
{
    qemu_plugin_version = qemu_plugin_scoreboard_new ? 2 : 1;
}

static bool instruction_data_is_copied;

static void append_instruction(struct buffer *record, const struct qemu_instruction *instruction, size_t size)
{
    uint8_t *place = vector_extend(record, size);
    const void *data = qemu_plugin_insn_data(instruction, place, size);
    if (!instruction_data_is_copied)
        memcpy(place, data, size);
}

static void append_disassembly(struct buffer *record, const struct qemu_block *block, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *text = qemu_plugin_insn_disas(qemu_plugin_tb_get_insn(block, i));
        buffer_append_string(record, text ? text : "");
        vector_push(record, '\n');
    }
    vector_push(record, 0);
}

static void on_translation(uint64_t, struct qemu_block *block)
{
    /* Pages that QEMU itself stands in for, such as ARM's kernel helpers, have instructions with no bytes. */
    size_t count = qemu_plugin_tb_n_insns(block);
    while (count && qemu_plugin_insn_size(qemu_plugin_tb_get_insn(block, count - 1)) == 0)
        count--;
    if (!count)
        return;
    const struct qemu_instruction *first = qemu_plugin_tb_get_insn(block, 0);
    uint64_t address = qemu_plugin_insn_vaddr(first);
    if (!plugin.is_firmware && qemu_plugin_insn_haddr(first))
        plugin.guest_base = (uintptr_t)qemu_plugin_insn_haddr(first) - address;

    AUTO_VECTOR struct buffer record = {};
    vector_reserve(&record, sizeof(struct block_record) + 16 * count);
    record.count = sizeof(struct block_record) + count;
    for (size_t i = 0; i < count; i++) {
        const struct qemu_instruction *instruction = qemu_plugin_tb_get_insn(block, i);
        size_t size = qemu_plugin_insn_size(instruction);
        record.items[sizeof(struct block_record) + i] = (uint8_t)size;
        append_instruction(&record, instruction, size);
    }
    if (plugin.isa == ISA_RISCV64)
        append_disassembly(&record, block, count);

    struct bytes sizes = bytes_slice(buffer_bytes(&record), sizeof(struct block_record), count);
    struct bytes code = bytes_slice(buffer_bytes(&record), sizeof(struct block_record) + count, SIZE_MAX);
    bool is_thumb = plugin.is_firmware || (plugin.isa == ISA_ARM && registers_is_thumb(address, sizes, code.data));
    struct block_record header = {
        .place = plugin.is_firmware ? (struct code_place){.offset = address} : mappings_find(address),
        .isa = is_thumb ? ISA_THUMB : plugin.isa,
        .instruction_count = (uint32_t)count,
    };
    memcpy(record.items, &header, sizeof header);
    uint32_t record_id = record_intern(buffer_bytes(&record), nullptr);
    if (plugin.is_firmware)
        firmware_hook_block(block, record_id, sizes, code);
    else
        qemu_plugin_register_vcpu_tb_exec_cb(block, stream_block_hook(), QEMU_NO_REGISTERS,
                                             (void *)(uintptr_t)record_id);
}

static const char *argument(int argc, char **argv, const char *prefix)
{
    for (int i = 0; i < argc; i++)
        if (strncmp(argv[i], prefix, strlen(prefix)) == 0)
            return argv[i] + strlen(prefix);
    return "";
}

int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int argc, char **argv)
{
    for (enum isa isa = 0; isa < ISA_COUNT; isa++)
        if (guest_cpus[isa].qemu_name && strcmp(guest_cpus[isa].qemu_name, info->target_name) == 0)
            plugin.isa = isa;
    plugin.is_firmware = info->system_emulation;
    plugin.is_32_bit = plugin.isa == ISA_X86_32 || plugin.isa == ISA_ARM;
    instruction_data_is_copied = info->version >= 3;

    /* Descriptors are the guest's, so none stays open. Without Sonde, which may have ended, the guest just runs. */
    AUTO_CLOSE int fd = open(argument(argc, argv, "channel="), O_RDWR | O_CLOEXEC);
    if (lseek(fd, 0, SEEK_END) != sizeof *plugin.channel) /* In another namespace, the path may be another file. */
        return 0;
    void *memory =
        mmap(CHANNEL_ADDRESS, sizeof *plugin.channel, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    if (memory == MAP_FAILED || plugin.isa == ISA_UNKNOWN)
        return 0;
    madvise(memory, sizeof *plugin.channel, MADV_DONTDUMP);
    plugin.channel = memory;
    atomic_compare_exchange_strong(&plugin.channel->outcome, &(uint32_t){PLUGIN_ABSENT}, PLUGIN_RUNS);
    plugin.process = ++plugin.channel->last_serial;
    plugin.process_name = record_text(argument(argc, argv, "name="));
    plugin.origin = (uint32_t)strtoul(argument(argc, argv, "origin="), nullptr, 10);
    flock(fd, LOCK_SH);
    plugin.channel->execs_under_way -= plugin.origin != 0;

    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    if (!plugin.is_firmware) {
        mappings_init();
        syscalls_install(id);
    }
    return 0;
}
