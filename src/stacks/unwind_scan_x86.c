/* The x86 part of unwind_scan.h: runs code symbolically along each path, keeping track of only sp and fp. */
#include "isa/isa.h"
#include "stacks/unwind_scan.h"

enum { SP = 4, FP = 5, NO_REGISTER = 0xff, DIRECT_CALL_SIZE = 5 };
enum { FRAME_SCAN_BUDGET = 512, SIZE_SCAN_BUDGET = 1 << 16, LARGEST_FRAME = 1 << 28 };

/* What sp or fp held when the scan began, plus an offset; or with NO_REGISTER, something else. */
struct value {
    uint8_t base;
    int64_t offset;
};

struct path {
    uint64_t pc;
    struct value sp, fp;
    bool fp_is_saved; /* This path itself stores the caller's fp, so loading fp only undoes that. */
    bool has_called;
    int64_t fp_slot;    /* Where it pushed fp. */
    int64_t sp_at_call; /* The highest at any call. */
};

struct scanner {
    const struct unwind_cpu *cpu;
    struct code_window code;
    uint64_t goal; /* When set, paths end there and not at a return. */
    uint64_t function_end;
    size_t budget;
    VECTOR(struct path) waiting;
    struct id_map visited;
    struct frame_scan result;
    bool decided;
};

/* The parts of an instruction with a one-byte opcode that say what it does to sp and fp. */
struct instruction {
    uint8_t opcode, opcode_register;
    uint8_t reg, extension; /* The ModRM reg field, with and without REX.R. */
    uint8_t rm;             /* NO_REGISTER for memory. */
    uint8_t base;           /* Of a memory operand with no index. */
    int32_t displacement, immediate;
};

static const struct value unknown = {NO_REGISTER, 0};

static int32_t take_signed(struct cursor *cursor, bool is_byte)
{
    return is_byte ? (cursor_u8(cursor) ^ 0x80) - 0x80 : (int32_t)cursor_u32(cursor);
}

static void take_memory_operand(struct cursor *cursor, uint8_t modrm, uint8_t rex, struct instruction *out)
{
    uint8_t mode = modrm >> 6, base = modrm & 7;
    bool indexed = false;
    if (base == 4) {
        uint8_t sib = cursor_u8(cursor);
        indexed = (sib >> 3 & 7) != 4 || rex & 2;
        base = sib & 7;
    }
    bool absolute = mode == 0 && base == 5;
    if (mode != 0 || absolute)
        out->displacement = take_signed(cursor, mode == 1);
    if (!indexed && !absolute)
        out->base = (uint8_t)(base | (rex & 1) << 3);
}

/* Fields that the opcode does not have are garbage. */
static struct instruction decode(const struct unwind_cpu *cpu, struct bytes bytes)
{
    struct cursor cursor = {.input = bytes};
    uint8_t opcode = cursor_u8(&cursor), rex = 0;
    while (opcode == 0xf2 || opcode == 0xf3 || opcode == 0x3e)
        opcode = cursor_u8(&cursor);
    if (cpu->word_size == 8 && (opcode & 0xf0) == 0x40) {
        rex = opcode;
        opcode = cursor_u8(&cursor);
    }
    uint8_t modrm = cursor_u8(&cursor), extension = modrm >> 3 & 7;
    struct instruction out = {opcode,
                              (uint8_t)((opcode & 7) | (rex & 1) << 3),
                              (uint8_t)(extension | (rex & 4) << 1),
                              extension,
                              NO_REGISTER,
                              NO_REGISTER};
    if (modrm >> 6 == 3)
        out.rm = (uint8_t)((modrm & 7) | (rex & 1) << 3);
    else
        take_memory_operand(&cursor, modrm, rex, &out);
    out.immediate = take_signed(&cursor, opcode == 0x83);
    return out;
}

static struct value value_of(const struct path *path, uint8_t reg, int64_t offset)
{
    struct value value = reg == SP ? path->sp : reg == FP ? path->fp : unknown;
    value.offset += offset;
    return value;
}

static void assign(struct path *path, uint8_t reg, struct value value)
{
    if (reg == SP)
        path->sp = value;
    else if (reg == FP)
        path->fp = value;
}

static bool fp_is_untouched(const struct path *path)
{
    return path->fp.base == FP && path->fp.offset == 0;
}

static void decide(struct scanner *scanner, enum frame_shape shape, int64_t offset)
{
    if (offset < 0 || offset > LARGEST_FRAME)
        shape = SHAPE_IRREGULAR;
    scanner->result = (struct frame_scan){shape, (int32_t)offset};
    scanner->decided = true;
}

/* The path has reached a point where the return address lies at sp + `offset`. */
static void reach_return_address(struct scanner *scanner, const struct path *path, int64_t offset)
{
    offset += path->sp.offset;
    /* Code that calls has a frame to release. If it releases none, that call never returned, and this is another
     * function. */
    bool fell_through = path->has_called && offset <= path->sp_at_call;
    if (scanner->goal || path->sp.base != SP || fell_through)
        return;
    decide(scanner, fp_is_untouched(path) ? SHAPE_FRAMELESS : SHAPE_IRREGULAR, offset);
}

static void load_fp(struct scanner *scanner, struct path *path, struct value slot)
{
    if (path->fp_is_saved || path->fp.base == SP || scanner->goal) {
        path->fp = (struct value){FP, 0};
        path->fp_is_saved = false;
    } else if (!fp_is_untouched(path) || slot.base == NO_REGISTER) {
        decide(scanner, SHAPE_IRREGULAR, 0);
    } else if (slot.base == SP) {
        decide(scanner, SHAPE_FRAMED_IF_AT, slot.offset);
    } else {
        decide(scanner, slot.offset == 0 ? SHAPE_FRAMED : SHAPE_IRREGULAR, 0);
    }
}

static void pop(struct scanner *scanner, struct path *path, uint8_t reg)
{
    if (reg == FP)
        load_fp(scanner, path, path->sp);
    path->sp = reg == SP ? unknown : value_of(path, SP, scanner->cpu->word_size);
}

static void push(struct scanner *scanner, struct path *path, uint8_t reg)
{
    path->sp.offset -= scanner->cpu->word_size;
    if (reg == FP && fp_is_untouched(path)) {
        path->fp_is_saved = true;
        path->fp_slot = path->sp.offset;
    }
}

static void move(struct scanner *scanner, struct path *path, uint8_t to, uint8_t from)
{
    bool fp_is_on_top =
        (path->fp_is_saved && path->fp_slot == path->sp.offset) || CODE_MATCHES(scanner->code, path->pc - 1, "\x55");
    if (to == FP && from == SP && fp_is_on_top)
        reach_return_address(scanner, path, scanner->cpu->word_size); /* The usual prologue. */
    assign(path, to, value_of(path, from, 0));
}

static void run_arithmetic(struct path *path, const struct instruction *instruction)
{
    enum { ADD = 0, SUB = 5, CMP = 7 };
    int64_t amount = instruction->immediate;
    if (instruction->extension == ADD || instruction->extension == SUB)
        assign(path, instruction->rm,
               value_of(path, instruction->rm, instruction->extension == ADD ? amount : -amount));
    else if (instruction->extension != CMP)
        assign(path, instruction->rm, unknown);
}

static void run(struct scanner *scanner, struct path *path, const struct instruction *instruction)
{
    uint8_t opcode = instruction->opcode;
    struct value address = value_of(path, instruction->base, instruction->displacement);
    if ((opcode & 0xf8) == 0x50)
        push(scanner, path, instruction->opcode_register);
    else if ((opcode & 0xf8) == 0x58)
        pop(scanner, path, instruction->opcode_register);
    else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c || (opcode == 0xff && instruction->extension == 6))
        push(scanner, path, NO_REGISTER);
    else if (opcode == 0x9d || opcode == 0x8f)
        pop(scanner, path, NO_REGISTER);
    else if (opcode == 0xc9) { /* leave */
        path->sp = path->fp;
        pop(scanner, path, FP);
    } else if (opcode == 0x81 || opcode == 0x83)
        run_arithmetic(path, instruction);
    else if (opcode == 0x8d) /* lea */
        assign(path, instruction->reg, address);
    else if (opcode == 0x89 && instruction->rm == NO_REGISTER)
        path->fp_is_saved |= instruction->reg == FP && instruction->base == SP && fp_is_untouched(path);
    else if (opcode == 0x89)
        move(scanner, path, instruction->rm, instruction->reg);
    else if (opcode == 0x8b && instruction->reg == FP && instruction->base == SP)
        load_fp(scanner, path, address);
    else if (opcode == 0x8b)
        move(scanner, path, instruction->reg, instruction->rm);
    else if (opcode < 0x38 && (opcode & 5) == 1) /* add, or, and, sub, xor and the like, either way round */
        assign(path, opcode & 2 ? instruction->reg : instruction->rm, unknown);
    else if ((opcode & 0xf8) == 0xb8)
        assign(path, instruction->opcode_register, unknown);
    else if (opcode == 0xc7 || opcode == 0x87)
        assign(path, instruction->rm, unknown);
    if (opcode == 0x87) /* xchg */
        assign(path, instruction->reg, unknown);
}

static void reach_indirect_jump(struct scanner *scanner, const struct path *path)
{
    struct code_window code = scanner->code;
    uint64_t jump = path->pc + CODE_MATCHES(code, path->pc, "\xf2");
    bool through_got =
        CODE_MATCHES(code, jump, "\xff\x25") || (scanner->cpu->word_size == 4 && CODE_MATCHES(code, jump, "\xff\xa3"));
    /* The head of a PLT goes to the lazy binder with two words on top of the return address. */
    bool binds = CODE_MATCHES(code, path->pc - 6, "\xff\x35") || CODE_MATCHES(code, path->pc - 6, "\xff\xb3");
    if (through_got)
        reach_return_address(scanner, path, binds ? 2 * scanner->cpu->word_size : 0);
    else if (!path->has_called && path->sp.base == SP && path->sp.offset >= 0 && path->sp.offset < LARGEST_FRAME &&
             fp_is_untouched(path))
        scanner->result = (struct frame_scan){SHAPE_MAYBE_FRAMELESS, (int32_t)path->sp.offset};
}

/* 32-bit code finds its own address by calling "mov (%esp), reg; ret", for which it needs no frame. */
static bool calls_pc_thunk(struct code_window code, uint64_t address)
{
    struct cursor call = {.input = code_from(code, address)};
    if (cursor_u8(&call) != 0xe8)
        return false;
    uint64_t target = address + DIRECT_CALL_SIZE + (uint64_t)(int32_t)cursor_u32(&call);
    return CODE_MATCHES(code, target, "\x8b") && CODE_MATCHES(code, target + 2, "\x24\xc3");
}

static void reach_call(struct scanner *scanner, struct path *path)
{
    if (calls_pc_thunk(scanner->code, path->pc))
        return;
    path->sp_at_call = path->has_called ? MAX(path->sp_at_call, path->sp.offset) : path->sp.offset;
    path->has_called = true;
    if (scanner->result.shape == SHAPE_UNKNOWN && fp_is_untouched(path) && !path->fp_is_saved)
        scanner->result.shape = SHAPE_MAKES_CALLS;
}

static void branch(struct scanner *scanner, struct path path, uint64_t target)
{
    path.pc = target;
    uint32_t id = (uint32_t)scanner->visited.count;
    if (id_map_intern(&scanner->visited, target, id) == id)
        vector_push(&scanner->waiting, path);
}

/* Each way to the goal must agree, and nothing on any path may size the frame at run time. */
static void watch_frame_size(struct scanner *scanner, const struct path *path)
{
    if (path->sp.base != SP) {
        decide(scanner, SHAPE_UNKNOWN, 0);
    } else if (path->pc == scanner->goal) {
        int64_t size = path->fp.offset - path->sp.offset;
        bool disagrees = scanner->result.shape == SHAPE_FRAMED_IF_AT && scanner->result.offset != size;
        if (path->fp.base != SP || size < 0 || size > LARGEST_FRAME || disagrees)
            decide(scanner, SHAPE_UNKNOWN, 0);
        else
            scanner->result = (struct frame_scan){SHAPE_FRAMED_IF_AT, (int32_t)size};
    }
}

/* False when the path ends. */
static bool step(struct scanner *scanner, struct path *path)
{
    struct bytes bytes = code_from(scanner->code, path->pc);
    struct instruction_flow flow;
    if (!isa_decode_flow(scanner->cpu->isa, bytes, path->pc, &flow))
        return false;
    if (bytes.data[0] == 0xcc || bytes.data[0] == 0xf4 || CODE_MATCHES(scanner->code, path->pc, "\x0f\x0b"))
        return false; /* int3, hlt, ud2 */
    if (flow.kind == FLOW_RETURN) {
        if (path->sp.base != SP && !scanner->goal) /* There is no frame record, and sp comes from elsewhere. */
            decide(scanner, SHAPE_IRREGULAR, 0);
        reach_return_address(scanner, path, 0);
        return false;
    }
    if (flow.kind == FLOW_JUMP) {
        if (flow.direct)
            branch(scanner, *path, flow.target);
        else if (!scanner->goal)
            reach_indirect_jump(scanner, path);
        if (!flow.conditional)
            return false;
    } else if (flow.kind == FLOW_CALL) {
        reach_call(scanner, path);
    } else {
        struct instruction instruction = decode(scanner->cpu, bytes_slice(bytes, 0, flow.size));
        run(scanner, path, &instruction);
    }
    path->pc += flow.size;
    return path->pc != scanner->function_end;
}

static struct frame_scan explore(struct scanner *scanner, struct path start)
{
    start.sp = (struct value){SP, 0};
    start.fp = (struct value){FP, 0};
    branch(scanner, start, start.pc);
    while (scanner->waiting.count && scanner->budget && !scanner->decided) {
        struct path path = scanner->waiting.items[--scanner->waiting.count];
        for (; scanner->budget && !scanner->decided && step(scanner, &path); scanner->budget--)
            if (scanner->goal)
                watch_frame_size(scanner, &path);
    }
    vector_deinit(&scanner->waiting);
    id_map_deinit(&scanner->visited);
    return scanner->result;
}

struct frame_scan scan_x86_frame(const struct unwind_cpu *cpu, struct code_window code, uint64_t pc, bool after_call,
                                 uint64_t function_end)
{
    if (after_call && pc == function_end)
        return (struct frame_scan){SHAPE_UNKNOWN};
    struct scanner scanner = {cpu, code, .function_end = function_end, .budget = FRAME_SCAN_BUDGET};
    return explore(&scanner,
                   (struct path){.pc = pc, .has_called = after_call && !calls_pc_thunk(code, pc - DIRECT_CALL_SIZE)});
}

bool scan_x86_frame_size(const struct unwind_cpu *cpu, struct code_window function, uint64_t pc, int32_t *size)
{
    struct scanner scanner = {cpu, function, .goal = pc, .budget = SIZE_SCAN_BUDGET};
    struct frame_scan scan = explore(&scanner, (struct path){.pc = function.address});
    *size = scan.offset;
    return scan.shape == SHAPE_FRAMED_IF_AT;
}
