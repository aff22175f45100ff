/* The part of QEMU's plugin interface that Sonde uses, in versions 1 to 6. Distributions ship no header for it. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define PLUGIN_EXPORT __attribute__((visibility("default")))

struct qemu_block;
struct qemu_instruction;

struct qemu_info {
    const char *target_name;
    int oldest_version, version;
    bool system_emulation;
};

enum { QEMU_NO_REGISTERS = 0 };
enum { QEMU_ALL_ACCESSES = 3 }; /* Some versions mix up loads and stores. */

typedef void qemu_execute_hook(unsigned cpu, void *data);

extern PLUGIN_EXPORT int qemu_plugin_version;
PLUGIN_EXPORT int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int argc, char **argv);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*hook)(uint64_t id, struct qemu_block *block));
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id,
                                          void (*hook)(uint64_t id, unsigned cpu, int64_t number, uint64_t, uint64_t,
                                                       uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t));
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id,
                                              void (*hook)(uint64_t id, unsigned cpu, int64_t number, int64_t result));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_block *block, qemu_execute_hook *hook, int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_instruction *instruction, qemu_execute_hook *hook, int flags,
                                            void *data);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_instruction *instruction,
                                      void (*hook)(unsigned cpu, uint32_t access, uint64_t address, void *data),
                                      int flags, int directions, void *data);

size_t qemu_plugin_tb_n_insns(const struct qemu_block *block);
struct qemu_instruction *qemu_plugin_tb_get_insn(const struct qemu_block *block, size_t index);
size_t qemu_plugin_insn_size(const struct qemu_instruction *instruction);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_instruction *instruction);
void *qemu_plugin_insn_haddr(const struct qemu_instruction *instruction);
char *qemu_plugin_insn_disas(const struct qemu_instruction *instruction);
/* Before version 3 it takes only the instruction, and returns the bytes. Since then it copies them. */
const void *qemu_plugin_insn_data(const struct qemu_instruction *instruction, void *copy, size_t size);

/* From QEMU 7.1. */
__attribute__((weak)) const char *qemu_plugin_path_to_binary();
/* From version 2. Only its presence matters. */
__attribute__((weak)) void *qemu_plugin_scoreboard_new(size_t size);
