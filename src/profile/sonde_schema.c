#include "profile/sonde_schema.h"

#define FIELD(field) offsetof(ROW, field), sizeof(((ROW *)0)->field)
/* clang-format off */
#define NUMBER(field, coding) {FIELD(field), CODING_##coding}
#define BELOW(field, bound) {FIELD(field), CODING_PLAIN, .limit = (bound)}
#define BOOLEAN(field) BELOW(field, 2)
#define ID(field, table, coding) {FIELD(field), CODING_##coding, SONDE_##table}
#define STRING(field) ID(field, STRINGS, NEWEST)
#define THREAD ID(thread, THREADS, PLAIN)
#define METRIC ID(metric, METRICS, PLAIN)
#define STACK {FIELD(stack), CODING_NEWEST, SONDE_STACKS, .skips_roots = true}
#define EXTREMES NUMBER(extremes.total_min, PLAIN), NUMBER(extremes.total_max, PLAIN), \
                 NUMBER(extremes.self_min, PLAIN), NUMBER(extremes.self_max, PLAIN)

#define ROW struct run_facts
static const struct sonde_column run[] = {
    STRING(source), STRING(command), STRING(time_unit), NUMBER(start_unix_ns, PLAIN), NUMBER(duration, PLAIN),
    NUMBER(lost_samples, PLAIN), NUMBER(throttled_samples, PLAIN), BOOLEAN(has_calls), BOOLEAN(has_call_extremes),
    BOOLEAN(self_extremes_void)};
#undef ROW
#define ROW struct metric
static const struct sonde_column metrics[] = {STRING(name), STRING(unit), BELOW(decimals, 19), BOOLEAN(exact)};
#undef ROW
#define ROW struct process
static const struct sonde_column processes[] = {NUMBER(pid, DELTA), STRING(name), STRING(origin)};
#undef ROW
#define ROW struct thread
static const struct sonde_column threads[] = {
    ID(process, PROCESSES, NEWEST), NUMBER(tid, DELTA), STRING(name), NUMBER(start_time, DELTA),
    NUMBER(end_time, RELATIVE), BOOLEAN(stands_for_all)};
#undef ROW
#define ROW struct module
static const struct sonde_column modules[] = {
    STRING(name), STRING(path), STRING(build_id), STRING(detail), BELOW(kind, MODULE_KIND_COUNT),
    BELOW(status, MODULE_STATUS_COUNT), BELOW(isa, ISA_COUNT), BOOLEAN(offsets_are_addresses),
    NUMBER(rights.uid, PLAIN), NUMBER(rights.gid, PLAIN)};
#undef ROW
#define ROW struct segment
static const struct sonde_column segments[] = {
    ID(module, MODULES, PLAIN), ID(process, PROCESSES, OPTIONAL), STRING(name), NUMBER(runtime_addr, DELTA),
    NUMBER(size, PLAIN), NUMBER(offset, PLAIN)};
#undef ROW
#define ROW struct function
static const struct sonde_column functions[] = {
    STRING(name), ID(module, MODULES, PLAIN), STRING(file), NUMBER(line, PLAIN), NUMBER(address, DELTA),
    NUMBER(size, PLAIN), NUMBER(flags, PLAIN)};
#undef ROW
#define ROW struct frame
static const struct sonde_column frames[] = {
    ID(function, FUNCTIONS, NEWEST), STRING(file), NUMBER(line, PLAIN), BOOLEAN(inlined)};
#undef ROW
#define ROW struct location
static const struct sonde_column locations[] = {
    NUMBER(offset, DELTA), NUMBER(address, RELATIVE), ID(module, MODULES, PLAIN), NUMBER(first_frame, DELTA),
    NUMBER(frame_count, PLAIN), STRING(code), STRING(disassembly), NUMBER(first_part, NEWEST),
    NUMBER(part_count, PLAIN), BELOW(kind, LOCATION_KIND_COUNT), BELOW(isa, ISA_COUNT)};
#undef ROW
static const struct sonde_column run_parts[] = {{0, sizeof(uint32_t), CODING_DELTA, SONDE_LOCATIONS}};
#define ROW struct stack
static const struct sonde_column stacks[] = {NUMBER(parent, EARLIER), ID(location, LOCATIONS, NEWEST)};
#undef ROW
#define ROW struct mark
static const struct sonde_column marks[] = {NUMBER(time, DELTA), ID(thread, THREADS, OPTIONAL), STRING(text)};
#undef ROW
#define ROW struct property
static const struct sonde_column properties[] = {STRING(name), STRING(value)};
#undef ROW
#define ROW struct note
static const struct sonde_column notes[] = {STRING(text), BOOLEAN(is_loss)};
#undef ROW
#define ROW struct sample
static const struct sonde_column samples[] = {NUMBER(time, DELTA), NUMBER(weight, SIGNED), THREAD, STACK, METRIC};
#undef ROW
#define ROW struct span
static const struct sonde_column spans[] = {NUMBER(end_time, DELTA), NUMBER(duration, PLAIN), THREAD, STACK};
#undef ROW
#define ROW struct cost
static const struct sonde_column costs[] = {THREAD, STACK, METRIC, NUMBER(value, SIGNED), NUMBER(samples, PLAIN)};
#undef ROW
#define ROW struct call_count
static const struct sonde_column call_counts[] = {THREAD, STACK, NUMBER(calls, PLAIN), EXTREMES};
#undef ROW
#define ROW struct call_edge
static const struct sonde_column edges[] = {
    THREAD, ID(caller, LOCATIONS, NEWEST), ID(callee, LOCATIONS, NEWEST), METRIC, NUMBER(calls, PLAIN),
    NUMBER(total, SIGNED)};
#undef ROW
#define ROW struct function_total
static const struct sonde_column totals[] = {
    THREAD, ID(location, LOCATIONS, NEWEST), METRIC, NUMBER(total, SIGNED), NUMBER(calls, PLAIN),
    NUMBER(calls_made, PLAIN), EXTREMES};
#undef ROW
#define ROW struct figure
static const struct sonde_column figures[] = {
    BELOW(owner_kind, OWNER_KIND_COUNT), NUMBER(owner, PLAIN), STRING(name), STRING(unit), BOOLEAN(is_maximum),
    NUMBER(value, SIGNED)};
#undef ROW

#define TABLE(vector, lifetime) \
    {#vector, ROWS_##lifetime, offsetof(struct profile, vector), sizeof *((struct profile *)0)->vector.items, vector, \
     ARRAY_COUNT(vector)}
/* clang-format on */

const struct sonde_schema sonde_schemas[SONDE_TABLE_COUNT] = {
    [SONDE_END] = {"end"},
    [SONDE_STRINGS] = {"strings", .column_count = 2},
    [SONDE_RUN] = {"run", ROWS_CHANGING, 0, sizeof(struct run_facts), run, ARRAY_COUNT(run)},
    [SONDE_METRICS] = TABLE(metrics, CHANGING),
    [SONDE_PROCESSES] = TABLE(processes, CHANGING),
    [SONDE_THREADS] = TABLE(threads, CHANGING),
    [SONDE_MODULES] = TABLE(modules, CHANGING),
    [SONDE_SEGMENTS] = TABLE(segments, APPENDED),
    [SONDE_FUNCTIONS] = TABLE(functions, CHANGING),
    [SONDE_FRAMES] = TABLE(frames, APPENDED),
    [SONDE_LOCATIONS] = TABLE(locations, APPENDED),
    [SONDE_RUN_PARTS] = TABLE(run_parts, APPENDED),
    [SONDE_STACKS] = TABLE(stacks, APPENDED),
    [SONDE_MARKS] = TABLE(marks, APPENDED),
    [SONDE_PROPERTIES] = TABLE(properties, APPENDED),
    [SONDE_NOTES] = TABLE(notes, APPENDED),
    [SONDE_SAMPLES] = TABLE(samples, STREAMED),
    [SONDE_SPANS] = TABLE(spans, STREAMED),
    [SONDE_COSTS] = TABLE(costs, FINAL),
    [SONDE_CALL_COUNTS] = TABLE(call_counts, FINAL),
    [SONDE_EDGES] = TABLE(edges, FINAL),
    [SONDE_TOTALS] = TABLE(totals, FINAL),
    [SONDE_FIGURES] = TABLE(figures, FINAL),
};

struct any_vector sonde_table_rows(struct profile *profile, enum sonde_table table)
{
    if (table == SONDE_STRINGS)
        return (struct any_vector){.count = string_table_count(&profile->strings)};
    if (table == SONDE_RUN)
        return (struct any_vector){.items = &profile->run, .count = 1};
    return *(struct any_vector *)((char *)profile + sonde_schemas[table].vector_offset);
}

static inline uint64_t load_field(const uint8_t *field, size_t size)
{
    switch (size) {
    case 1:
        return *field;
    case 2:
        return *(const uint16_t *)field;
    case 4:
        return *(const uint32_t *)field;
    default:
        return *(const uint64_t *)field;
    }
}

static inline void store_field(uint8_t *field, size_t size, uint64_t value)
{
    switch (size) {
    case 1:
        *field = (uint8_t)value;
        break;
    case 2:
        *(uint16_t *)field = (uint16_t)value;
        break;
    case 4:
        *(uint32_t *)field = (uint32_t)value;
        break;
    default:
        *(uint64_t *)field = value;
    }
}

static inline uint64_t zigzag(uint64_t value)
{
    return value << 1 ^ -(value >> 63);
}

static inline uint64_t unzigzag(uint64_t code)
{
    return code >> 1 ^ -(code & 1);
}

/* The codings and sizes of the tables that run to tens of millions of rows. Each gets loops of its own. */
// clang-format off
#define COMMON_COLUMNS(X) \
    X(CODING_PLAIN, 2) X(CODING_PLAIN, 4) X(CODING_PLAIN, 8) X(CODING_SIGNED, 8) X(CODING_DELTA, 8) \
    X(CODING_NEWEST, 4) X(CODING_EARLIER, 4)
// clang-format on

ALWAYS_INLINE uint8_t *encode_values(enum sonde_coding coding, const uint8_t *field, size_t size, size_t row_size,
                                     size_t row, size_t end, uint8_t *out)
{
    for (uint64_t state = 0; row < end; row++, field += row_size) {
        uint64_t value = load_field(field, size), code = value;
        switch (coding) {
        case CODING_PLAIN:
            break;
        case CODING_SIGNED:
            code = zigzag(value);
            break;
        case CODING_DELTA:
            code = zigzag(value - state);
            state = value;
            break;
        case CODING_RELATIVE:
            code = zigzag(value - load_field(field - 8, 8));
            break;
        case CODING_NEWEST:
            code = value > state ? (value - state) << 1 | 1 : value << 1;
            state = MAX(state, value);
            break;
        case CODING_OPTIONAL:
            code = (uint32_t)(value + 1);
            break;
        case CODING_EARLIER:
            code = row - 1 - value;
            break;
        }
        out = varint_put(out, code);
    }
    return out;
}

static uint8_t *encode_column(const struct sonde_column *column, const uint8_t *field, size_t row_size, size_t first,
                              size_t end, uint8_t *out)
{
#define SPECIALIZE(CODING, SIZE) \
    if (column->coding == (CODING) && column->size == (SIZE)) \
        return encode_values(CODING, field, SIZE, row_size, first, end, out);
    COMMON_COLUMNS(SPECIALIZE)
#undef SPECIALIZE
    return encode_values(column->coding, field, column->size, row_size, first, end, out);
}

void sonde_column_encode(const struct sonde_column *column, const void *rows, size_t row_size, size_t first,
                         size_t count, struct buffer *out)
{
    vector_reserve(out, count * VARINT_MAX_SIZE);
    uint8_t *end = encode_column(column, (const uint8_t *)rows + column->offset, row_size, first, first + count,
                                 out->items + out->count);
    out->count = (size_t)(end - out->items);
}

ALWAYS_INLINE bool decode_values(enum sonde_coding coding, struct sonde_decoder *decoder, uint8_t *field, size_t size,
                                 size_t row_size, size_t row, size_t end)
{
    struct cursor cursor = decoder->coded;
    uint64_t state = decoder->state, lowest = UINT64_MAX, highest = 0;
    for (; row < end; row++, field += row_size) {
        uint64_t code = cursor_varint(&cursor), value = code;
        switch (coding) {
        case CODING_PLAIN:
            break;
        case CODING_SIGNED:
            value = unzigzag(code);
            break;
        case CODING_DELTA:
            value = state += unzigzag(code);
            break;
        case CODING_RELATIVE:
            value = load_field(field - 8, 8) + unzigzag(code);
            break;
        case CODING_NEWEST:
            state += code & 1 ? code >> 1 : 0;
            value = code & 1 ? state : code >> 1;
            break;
        case CODING_OPTIONAL:
            value = code - 1;
            break;
        case CODING_EARLIER:
            if (code >= row)
                return false;
            value = row - 1 - code;
            break;
        }
        store_field(field, size, value);
        if (coding == CODING_OPTIONAL && code == 0)
            continue;
        lowest = MIN(lowest, value);
        highest = MAX(highest, value);
    }
    decoder->coded = cursor;
    decoder->state = state;
    bool is_too_high = decoder->limit != UINT64_MAX && lowest <= highest && highest >= decoder->limit;
    return !cursor.failed && !is_too_high && !(decoder->column->skips_roots && lowest < STACK_ROOT_COUNT);
}

bool sonde_column_decode(struct sonde_decoder *decoder, void *rows, size_t row_size, size_t first, size_t count)
{
    uint8_t *field = (uint8_t *)rows + decoder->column->offset;
    enum sonde_coding coding = decoder->column->coding;
    size_t size = decoder->column->size, end = first + count;
#define SPECIALIZE(CODING, SIZE) \
    if (coding == (CODING) && size == (SIZE)) \
        return decode_values(CODING, decoder, field, SIZE, row_size, first, end);
    COMMON_COLUMNS(SPECIALIZE)
#undef SPECIALIZE
    return decode_values(coding, decoder, field, size, row_size, first, end);
}
