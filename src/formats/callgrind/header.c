#include "formats/callgrind/header.h"

#include "base/file.h"
#include "formats/interchange.h"
#include "formats/text_lines.h"
#include "render/text.h"

#include <limits.h>

void callgrind_header_init(struct callgrind_header *header, struct profile *profile)
{
    *header = (struct callgrind_header){
        .profile = profile, .positions = {POSITION_LINE}, .position_count = 1, .thread = NO_ID};
}

void callgrind_header_deinit(struct callgrind_header *header)
{
    id_map_deinit(&header->threads);
    id_map_deinit(&header->processes);
}

static struct error *read_positions(struct callgrind_header *header, struct bytes words)
{
    for (header->position_count = 0; words.size || header->position_count == 0; header->position_count++) {
        struct bytes word = bytes_take_word(&words);
        bool is_address = bytes_are(word, "instr") || bytes_are(word, "addr"), is_line = bytes_are(word, "line");
        if (header->position_count == POSITION_KIND_COUNT || !(is_address || is_line || bytes_are(word, "bb")))
            return error_create("`positions:` must list some of instr, bb and line");
        header->positions[header->position_count] = is_address ? POSITION_ADDRESS
                                                    : is_line  ? POSITION_LINE
                                                               : POSITION_BLOCK;
    }
    return nullptr;
}

static void read_description(struct callgrind_header *header, struct bytes text)
{
    struct bytes event = bytes_trim(bytes_take_until(&text, ':'));
    struct bytes name = bytes_trim(bytes_take_until(&text, '['));
    if (name.size && bytes_end_with(text, "]") && header->description_count < CALLGRIND_MOST_EVENTS)
        header->descriptions[header->description_count++] =
            (struct event_description){event, name, bytes_slice(text, 0, text.size - 1)};
}

static uint16_t metric_of_event(struct callgrind_header *header, struct bytes event)
{
    struct bytes name = event, unit = bytes_of_string("count");
    for (size_t i = 0; i < header->description_count; i++) {
        if (bytes_equal(header->descriptions[i].event, event)) {
            name = header->descriptions[i].name;
            unit = header->descriptions[i].unit;
        }
    }
    bool sampled = bytes_end_with(unit, CALLGRIND_SAMPLED_SUFFIX);
    unit.size -= sampled ? strlen(CALLGRIND_SAMPLED_SUFFIX) : 0;
    uint8_t decimals = scaled_unit_take_decimals(&unit);
    struct profile *profile = header->profile;
    uint16_t metric = profile_metric(profile, interned_text(profile, name), interned_text(profile, unit), !sampled);
    profile->metrics.items[metric].decimals = decimals;
    return metric;
}

static struct error *read_events(struct callgrind_header *header, struct bytes words)
{
    for (header->column_count = 0; words.size;) {
        uint16_t metric = metric_of_event(header, bytes_take_word(&words));
        if (metric >= CALLGRIND_MOST_EVENTS || header->column_count == CALLGRIND_MOST_EVENTS)
            return error_create("it has more than %d events, which is the most that Sonde reads",
                                CALLGRIND_MOST_EVENTS);
        header->metric_of_column[header->column_count++] = metric;
    }
    return header->column_count ? nullptr : error_create("`events:` names no event");
}

struct error *callgrind_header_read(struct callgrind_header *header, struct bytes key, struct bytes value)
{
    uint64_t number = 0;
    bytes_to_number(bytes_take_word(&(struct bytes){value.data, value.size}), 10, &number);
    header->has_creator |= bytes_are(key, "version") || bytes_are(key, "creator") || bytes_are(key, "positions");
    if (bytes_are(key, "events"))
        return read_events(header, value);
    if (bytes_are(key, "positions"))
        return read_positions(header, value);
    if (bytes_are(key, "version") && number > 1)
        return error_create("Sonde reads version 1 of the callgrind format, and this is a later one");
    if (bytes_are(key, "event")) {
        read_description(header, value);
    } else if (bytes_are(key, "creator") && !profile_property(header->profile, "creator")) {
        profile_add_property(header->profile, "creator", "%s", interned_text(header->profile, value));
    } else if (bytes_are(key, "cmd")) {
        header->has_command = true;
        header->profile->run.command = profile_intern_bytes(header->profile, value);
    } else if (bytes_are(key, "pid") || bytes_are(key, "thread")) {
        *(bytes_are(key, "pid") ? &header->pid : &header->tid) = (int32_t)number;
        header->thread = NO_ID;
    } else if (bytes_are(key, "summary")) {
        header->summary += number;
    } else if (bytes_are(key, "totals")) {
        header->has_totals = true;
        header->totals += number;
    }
    return nullptr;
}

void callgrind_header_read_comment(struct callgrind_header *header, struct bytes line)
{
    bool is_process = bytes_take_prefix(&line, CALLGRIND_PROCESS_COMMENT);
    uint64_t id;
    if (!(is_process || bytes_take_prefix(&line, CALLGRIND_THREAD_COMMENT)) ||
        !bytes_to_number(bytes_take_word(&line), 10, &id))
        return;
    *(is_process ? &header->pid : &header->tid) = (int32_t)id;
    *(is_process ? &header->process_name : &header->thread_name) = profile_intern_bytes(header->profile, line);
    header->thread = NO_ID;
}

static uint32_t process_of(struct callgrind_header *header)
{
    struct profile *profile = header->profile;
    uint32_t process = id_map_intern(&header->processes, id_pair((uint32_t)header->pid, header->process_name),
                                     (uint32_t)profile->processes.count);
    if (process == profile->processes.count) {
        struct bytes command = bytes_slice(profile_bytes(profile, profile->run.command), 0, PATH_MAX);
        profile_add_process(profile, header->pid,
                            header->process_name ? profile_text(profile, header->process_name)
                                                 : path_base_name(interned_text(profile, bytes_take_word(&command))));
    }
    return process;
}

uint32_t callgrind_find_thread(struct callgrind_header *header)
{
    struct profile *profile = header->profile;
    uint32_t process = process_of(header);
    uint32_t thread =
        id_map_intern(&header->threads, id_pair(process, (uint32_t)header->tid), (uint32_t)profile->threads.count);
    if (thread == profile->threads.count)
        profile_add_thread(profile, process, header->tid ? header->tid : header->pid,
                           profile_text(profile, header->thread_name));
    return thread;
}

void callgrind_check_total(const struct callgrind_header *header)
{
    uint64_t stated = header->has_totals ? header->totals : header->summary;
    if (stated == 0)
        return;
    int64_t sum = 0;
    vector_for_each (cost, &header->profile->costs)
        sum = cost_add(sum, cost->metric == 0 ? cost->value : 0);
    /* Callgrind ends each part with `totals:`, so a file that lacks them and falls short has lost its end. */
    bool cut_short = !header->has_totals && header->has_creator && (uint64_t)sum < stated;
    if ((uint64_t)sum != stated && !header->profile->window.active)
        profile_add_note(header->profile, cut_short, "The file states a total of %s, but its costs add up to %s%s.",
                         format_count(stated).text, format_amount(sum, (struct unit){"count"}).text,
                         cut_short ? ": it may be cut short" : "");
}
