/* Turns the plugin's records into the replay's blocks and the profile's modules. */
#include "base/file.h"
#include "binary/demangle.h"
#include "binary/finder.h"
#include "collect/emulation/session.h"
#include "isa/describe.h"
#include "profile/naming.h"

#include <inttypes.h>

void code_table_init(struct code_table *table)
{
    table->blocks = memory_zeroed(MAX_RECORDS, sizeof *table->blocks);
    table->plain = memory_zeroed(MAX_RECORDS, sizeof *table->plain);
}

void code_table_deinit(struct code_table *table)
{
    free(table->blocks);
    free(table->plain);
    vector_deinit(&table->resolved);
    id_map_deinit(&table->handlers);
    id_map_deinit(&table->modules);
}

static uint32_t add_module(struct session *session, const char *path, struct binary *binary, struct rights rights)
{
    struct profile *profile = session->profile;
    uint32_t id = profile_module(profile, path, binary ? binary_build_id(binary) : (struct bytes){});
    struct module *module = &profile->modules.items[id];
    if (module->binary && binary && module->binary != binary && !module->build_id) { /* Rebuilt during the run. */
        struct module rebuilt = *module;
        id = (uint32_t)profile->modules.count;
        vector_push(&profile->modules, rebuilt);
        module = &profile->modules.items[id];
    }
    module->binary = binary;
    module->rights = rights;
    module->isa = (uint8_t)(binary ? binary_isa(binary) : ISA_UNKNOWN);
    const char *sysroot = session->code.sysroot;
    if (sysroot && bytes_start_with(bytes_of_string(path), sysroot) && strstr(path + strlen(sysroot), "/lib"))
        module->kind = MODULE_SYSTEM;
    if (binary)
        profile_prefetch_module(profile, id);
    return id;
}

static uint32_t anonymous_module(struct profile *profile)
{
    uint32_t id = profile_module(profile, "[anon]", (struct bytes){});
    struct module *module = &profile->modules.items[id];
    module->kind = MODULE_JIT;
    module->offsets_are_addresses = module->searched = true;
    return id;
}

struct error *code_table_load_firmware(struct session *session, const char *path)
{
    struct code_table *table = &session->code;
    struct error *error = error_wrap(binary_open(session->profile->finder, path, &table->firmware), "%s", path);
    if (!error && (binary_isa(table->firmware) != ISA_ARM || binary_layout(table->firmware)->interpreter))
        error = error_create("%s is not Cortex-M firmware; leave out --machine for a Linux program", path);
    if (error) {
        error->kind = error->system_code == ENOENT ? ERROR_NO_PROGRAM : ERROR_CANNOT_RUN;
        return error;
    }
    AUTO_FREE char *real_path = realpath(path, nullptr);
    table->firmware_module = add_module(session, real_path ? real_path : path, table->firmware, (struct rights){});
    return nullptr;
}

/* The process may have given up root's rights. If there is no binary, naming says why. */
static uint32_t open_module(struct session *session, int32_t pid, const char *path, struct bytes image)
{
    struct binary_finder *finder = session->profile->finder;
    struct rights rights = rights_of_process(pid, path);
    struct binary *binary = nullptr;
    AUTO_CLOSE int fd = image.size ? -1 : rights_open(rights, path);
    if (image.size)
        error_destroy(binary_open_memory(finder, image, path, &binary));
    else if (fd >= 0)
        error_destroy(binary_open_fd(finder, fd, path, &binary));
    return add_module(session, path, binary, binary ? binary_limit_rights(binary, rights) : rights);
}

uint32_t code_table_module(struct session *session, int32_t pid, uint32_t file_record)
{
    replay_lock(session->replay);
    uint32_t module = id_map_find(&session->code.modules, file_record);
    if (module == NO_ID) {
        struct cursor cursor = {.input = channel_record(session->channel, file_record)};
        cursor_take(&cursor, sizeof(struct file_record));
        const char *path = cursor_string(&cursor);
        struct bytes image = cursor_take(&cursor, cursor_remaining(&cursor));
        module = *path ? open_module(session, pid, path, image) : anonymous_module(session->profile);
        id_map_set(&session->code.modules, file_record, module);
    }
    replay_unlock(session->replay);
    return module;
}

static bool parse_block(struct session *session, int32_t pid, uint32_t record, struct replay_code *code,
                        struct code_place *place)
{
    struct cursor cursor = {.input = channel_record(session->channel, record)};
    struct bytes start = cursor_take(&cursor, sizeof(struct block_record));
    if (cursor.failed)
        return false;
    struct block_record header;
    memcpy(&header, start.data, sizeof header);
    *place = header.place;
    *code = (struct replay_code){.offset = place->offset, .isa = (enum isa)header.isa};
    code->sizes = cursor_take(&cursor, header.instruction_count);
    size_t size = 0;
    for (size_t i = 0; i < code->sizes.size; i++)
        size += code->sizes.data[i];
    code->bytes = cursor_take(&cursor, size);
    if (cursor_remaining(&cursor))
        code->disassembly = cursor_string(&cursor);
    const struct code_table *table = &session->code;
    bool in_firmware = table->firmware && binary_offset_of_address(table->firmware, place->offset, &code->offset);
    code->module = in_firmware ? table->firmware_module : code_table_module(session, pid, place->file);
    return !cursor.failed && size && header.isa < ISA_COUNT;
}

/* Takes the last instruction off, and returns its bytes. */
static struct bytes drop_last(struct replay_code *code)
{
    size_t size = code->sizes.data[--code->sizes.size];
    code->bytes.size -= size;
    return (struct bytes){code->bytes.data + code->bytes.size, size};
}

/* QEMU ends a block with the first bytes of an x86 instruction that it lacks, or that runs on into another page. */
static bool is_fragment(enum isa isa, struct bytes instruction)
{
    return (isa == ISA_X86_64 || isa == ISA_X86_32) &&
           !isa_decode_flow(isa, instruction, 0, &(struct instruction_flow){});
}

static uint64_t place_key(struct code_place place)
{
    return hash_pair(place.file, place.offset);
}

static uint64_t place_key_of_record(const struct channel *channel, uint32_t record)
{
    struct bytes bytes = channel_record(channel, record);
    struct code_place place = {};
    if (bytes.size >= sizeof place)
        memcpy(&place, bytes.data, sizeof place);
    return place_key(place);
}

const struct replay_block *code_table_block(struct session *session, int32_t pid, uint32_t record)
{
    struct code_table *table = &session->code;
    record %= MAX_RECORDS;
    const struct replay_block *block = __atomic_load_n(&table->blocks[record], __ATOMIC_ACQUIRE);
    struct replay_code code;
    struct code_place place;
    if (block || !parse_block(session, pid, record, &code, &place))
        return block;
    struct replay_code shorter = code;
    replay_lock(session->replay);
    block = replay_block(session->replay, is_fragment(code.isa, drop_last(&shorter)) ? &shorter : &code);
    vector_push(&table->resolved, record);
    if (id_map_find(&table->handlers, place_key(place)) == NO_ID)
        __atomic_store_n(&table->plain[record], block, __ATOMIC_RELEASE);
    __atomic_store_n(&table->blocks[record], block, __ATOMIC_RELEASE);
    replay_unlock(session->replay);
    return block;
}

void code_table_learn_handlers(struct session *session)
{
    struct code_table *table = &session->code;
    uint32_t count = session->channel->handler_count;
    if (count <= table->handlers_known)
        return;
    replay_lock(session->replay);
    for (uint32_t i = table->handlers_known; i < MIN(count, MAX_HANDLERS); i++)
        id_map_set(&table->handlers, place_key_of_record(session->channel, session->channel->handlers[i]), 0);
    vector_for_each (record, &table->resolved)
        if (id_map_find(&table->handlers, place_key_of_record(session->channel, *record)) != NO_ID)
            __atomic_store_n(&table->plain[*record], nullptr, __ATOMIC_RELEASE);
    table->handlers_known = MAX(count, table->handlers_known);
    replay_unlock(session->replay);
}

void code_table_explain_end(struct session *session, struct sudden_end end, bool by_sigill)
{
    struct replay_code code;
    struct code_place place;
    if (!parse_block(session, end.pid, end.record, &code, &place))
        return;
    struct instruction_bytes input = {.isa = code.isa, .code = drop_last(&code)};
    if (!by_sigill && !is_fragment(code.isa, input.code))
        return;
    struct profile *profile = session->profile;
    struct binary *binary = profile->modules.items[code.module].binary;
    struct symbol symbol = {};
    input.address = code.offset + code.bytes.size;
    if (binary && binary_address_of_offset(binary, input.address, &input.address)) {
        input.code = bytes_slice(binary_bytes_at(binary, input.address), 0, ISA_MAX_INSTRUCTION_SIZE);
        binary_find_symbol(binary, input.address, &symbol);
    }
    struct describer describer = {};
    struct instruction instruction = {};
    AUTO_VECTOR struct buffer name = {};
    if (isa_describe(&describer, &input, &instruction) && *instruction.text)
        buffer_printf(&name, "`%s` (%s)", instruction.text, instruction.extension);
    else
        buffer_append_hex(&name, bytes_slice(input.code, 0, instruction.flow.size ? instruction.flow.size : 4));
    describer_deinit(&describer);
    AUTO_FREE char *demangled = symbol.name ? demangle(symbol.name) : nullptr;
    profile_add_note(profile, true,
                     "The program ended at the instruction %s in %s, at %s+%#" PRIx64 ", which QEMU's CPU does not "
                     "run. If it belongs to an extension, build without that%s.",
                     buffer_string(&name),
                     demangled     ? demangled
                     : symbol.name ? symbol.name
                                   : "unnamed code",
                     profile_module_name(profile, code.module), input.address,
                     code.isa == ISA_X86_64  ? ": QEMU has -march=x86-64-v3"
                     : code.isa == ISA_THUMB ? "; if this is firmware, name its board with --machine"
                                             : "");
}
