#include "formats/folded/folded.h"

#include "formats/interchange.h"
#include "formats/text_lines.h"

#include <math.h>
#include <stdckdint.h>

enum { MOST_EXPONENT = 400, LINES_TO_RECOGNIZE = 200 };

/* digits * 10^exponent, so that decimal fractions add up exactly. */
struct weight {
    uint64_t digits;
    int exponent;
};

/* What can be known only from all of the lines. */
struct survey {
    uint64_t lines, stacks, stacks_with_callers, stacks_with_two_weights;
    int decimals;
    long double sum;
};

/* The stack that a line's frames make, up to where the next one starts. */
struct prefix {
    size_t size;
    uint32_t stack;
};

struct reader {
    struct profile *profile;
    struct bytes last_text;
    VECTOR(struct prefix) prefixes; /* Of `last_text`. */
    id_vector location_of_name;     /* By string id. */
};

static bool parse_exponent(struct bytes text, int *exponent)
{
    bool negative = !bytes_take_prefix(&text, "+") && bytes_take_prefix(&text, "-");
    uint64_t size;
    if (!bytes_to_number(text, 10, &size) || size > MOST_EXPONENT)
        return false;
    *exponent += negative ? -(int)size : (int)size;
    return true;
}

static bool parse_weight(struct bytes word, struct weight *weight)
{
    *weight = (struct weight){};
    bool has_digits = false, in_fraction = false;
    size_t at = 0;
    for (; at < word.size; at++) {
        if (word.data[at] == '.' && !in_fraction) {
            in_fraction = true;
            continue;
        }
        if (!byte_is_digit(word.data[at]))
            break;
        has_digits = true;
        bool fits = weight->digits <= INT64_MAX / 10;
        if (fits)
            weight->digits = weight->digits * 10 + (word.data[at] - (unsigned)'0');
        weight->exponent += !fits - in_fraction;
    }
    if (!has_digits || (at < word.size && !((word.data[at] | 0x20) == 'e' &&
                                            parse_exponent(bytes_slice(word, at + 1, SIZE_MAX), &weight->exponent))))
        return false;
    for (; weight->exponent < 0 && weight->digits % 10 == 0; weight->exponent++)
        weight->digits /= 10;
    for (; weight->exponent > 0; weight->exponent--)
        if (ckd_mul(&weight->digits, weight->digits, 10))
            return false;
    return weight->digits <= INT64_MAX;
}

/* Removes the weight at the end of a line. False unless there is one, and something before it. */
static bool take_weight(struct bytes *line, struct weight *weight)
{
    struct bytes end = bytes_slice(*line, line->size - MIN(line->size, MOST_EXPONENT), SIZE_MAX);
    if (!end.size || !(byte_is_digit(end.data[end.size - 1]) || end.data[end.size - 1] == '.'))
        return false;
    struct bytes word = bytes_take_last_word(&end);
    *line = bytes_trim((struct bytes){line->data, (size_t)(word.data - line->data)});
    return word.size < MOST_EXPONENT && parse_weight(word, weight) && line->size;
}

static long double weight_times(struct weight weight, int power_of_ten)
{
    int exponent = weight.exponent + power_of_ten;
    return exponent ? weight.digits * powl(10, exponent) : weight.digits;
}

static struct survey survey_lines(struct text_lines *lines, uint64_t limit)
{
    struct survey survey = {}, first_weights = {};
    for (struct bytes line; survey.lines < limit && text_lines_next(lines, &line); survey.lines++) {
        struct weight weight;
        if (!take_weight(&line, &weight))
            continue;
        survey.stacks++;
        survey.stacks_with_callers += memchr(line.data, ';', line.size) != nullptr;
        survey.decimals = MAX(survey.decimals, -weight.exponent);
        survey.sum += weight_times(weight, 0);
        if (take_weight(&line, &weight)) {
            survey.stacks_with_two_weights++;
            first_weights.decimals = MAX(first_weights.decimals, -weight.exponent);
            first_weights.sum += weight_times(weight, 0);
        }
    }
    if (survey.stacks_with_two_weights == survey.stacks) {
        survey.decimals = MAX(survey.decimals, first_weights.decimals);
        survey.sum = MAX(survey.sum, first_weights.sum);
    }
    text_lines_rewind(lines);
    return survey;
}

static bool folded_recognize(const struct input *input)
{
    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init_input(&lines, input);
    if (!text_lines_are_text(&lines))
        return false;
    struct survey survey = survey_lines(&lines, LINES_TO_RECOGNIZE);
    return survey.stacks && (survey.stacks * 2 > survey.lines || survey.stacks_with_callers * 10 >= survey.lines);
}

/* The semicolon of a Rust array type, `[u8; 4]`, is part of the name. */
static struct bytes take_frame(struct bytes *stack)
{
    struct bytes name = bytes_take_until(stack, ';');
    ptrdiff_t open_brackets = 0;
    for (size_t counted = 0; bytes_start_with(*stack, " ");) {
        for (; counted < name.size; counted++)
            open_brackets += (name.data[counted] == '[') - (name.data[counted] == ']');
        if (open_brackets <= 0)
            break;
        name.size += 1 + bytes_take_until(stack, ';').size;
    }
    return bytes_trim(name);
}

/* A new name is a new function, so nothing needs looking up. */
static uint32_t add_location(struct profile *profile, uint32_t string)
{
    struct bytes name = profile_bytes(profile, string);
    uint32_t module = profile_module(profile, bytes_end_with(name, "_[k]") ? "[kernel]" : "", (struct bytes){});
    vector_push(&profile->functions,
                (struct function){string, module, .flags = bytes_are(name, "[unknown]") ? FUNCTION_UNNAMED : 0});
    uint32_t location = profile_add_location(profile, (struct location){.module = module, .kind = LOCATION_SOURCE});
    profile_set_frames(profile, location, &(struct frame){(uint32_t)profile->functions.count - 1}, 1);
    return location;
}

static uint32_t location_of(struct reader *reader, struct bytes name)
{
    uint32_t string = profile_intern_bytes(reader->profile, name);
    while (reader->location_of_name.count <= string)
        vector_push(&reader->location_of_name, NO_ID);
    uint32_t *location = &reader->location_of_name.items[string];
    if (*location == NO_ID)
        *location = add_location(reader->profile, string);
    return *location;
}

static size_t count_shared_bytes(struct bytes a, struct bytes b)
{
    size_t limit = MIN(a.size, b.size), at = 0;
    while (at + sizeof(uint64_t) <= limit && memcmp(a.data + at, b.data + at, sizeof(uint64_t)) == 0)
        at += sizeof(uint64_t);
    while (at < limit && a.data[at] == b.data[at])
        at++;
    return at;
}

/* Lines are mostly sorted, so each starts as the last did, and only the rest is read. A root when there are no
 * frames. */
static uint32_t read_stack(struct reader *reader, struct bytes text)
{
    size_t shared = count_shared_bytes(reader->last_text, text);
    reader->last_text = text;
    while (reader->prefixes.count && vector_last(&reader->prefixes)->size >= shared)
        reader->prefixes.count--;
    struct prefix known = reader->prefixes.count ? *vector_last(&reader->prefixes) : (struct prefix){0, STACK_WHOLE};
    struct bytes rest = bytes_slice(text, known.size, SIZE_MAX);
    if (!known.size && rest.size > strlen(TRUNCATED_NAME ";") && bytes_take_prefix(&rest, TRUNCATED_NAME ";"))
        known.stack = STACK_CUT_BY_SOURCE;
    while (rest.size) {
        struct bytes name = take_frame(&rest);
        if (name.size == 0)
            continue;
        known = (struct prefix){text.size - rest.size,
                                profile_stack(reader->profile, known.stack, location_of(reader, name))};
        vector_push(&reader->prefixes, known);
    }
    return known.stack;
}

/* Each metric has a weight on every line; the first metric's is the last. */
static bool read_line(struct reader *reader, struct bytes line)
{
    struct profile *profile = reader->profile;
    struct weight weights[2];
    for (size_t i = 0; i < profile->metrics.count; i++)
        if (!take_weight(&line, &weights[i]))
            return false;
    uint32_t stack = read_stack(reader, line);
    for (size_t i = 0; !stack_is_root(stack) && i < profile->metrics.count; i++) {
        int64_t value = llroundl(weight_times(weights[i], profile->metrics.items[i].decimals));
        if (value)
            profile_sum_cost(profile, (struct cost){.stack = stack, .metric = (uint16_t)i, .value = value});
    }
    return !stack_is_root(stack);
}

static struct error *add_metrics(struct profile *profile, const struct survey *survey)
{
    if (survey->sum > INT64_MAX)
        return error_create("its weights add up to more than 2^63; scale them down");
    int decimals = MIN(survey->decimals, MOST_DECIMALS);
    while (decimals > 0 && survey->sum * powl(10, decimals) + survey->stacks > INT64_MAX)
        decimals--;
    if (decimals < survey->decimals)
        profile_add_note(profile, false, "Weights are rounded to %d decimals.", decimals);
    if (survey->stacks_with_two_weights == survey->stacks) {
        profile_metric(profile, "after", "count", false);
        profile_metric(profile, "before", "count", false);
        profile_add_note(profile, true,
                         "Every line ends in two numbers, so they are taken as a differential profile's weights: "
                         "choose one with --metric before or --metric after.");
    } else {
        profile_metric(profile, "samples", "count", false);
    }
    vector_for_each (metric, &profile->metrics)
        metric->decimals = (uint8_t)decimals;
    return nullptr;
}

static struct error *folded_read(struct profile *profile, const struct input *input)
{
    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init_input(&lines, input);
    struct survey survey = survey_lines(&lines, UINT64_MAX);
    TRY(add_metrics(profile, &survey));
    profile_add_thread(profile, profile_add_process(profile, 0, nullptr), 0, nullptr);
    struct reader reader = {.profile = profile};
    for (struct bytes line; text_lines_next(&lines, &line);)
        if (!read_line(&reader, line))
            text_lines_reject(&lines);
    text_lines_report(&lines, profile, "frames joined by semicolons, a space, and a weight such as 12 or 0.5");
    vector_deinit(&reader.prefixes);
    vector_deinit(&reader.location_of_name);
    return nullptr;
}

const struct format folded_format = {.name = "folded",
                                     .recognize = folded_recognize,
                                     .read = folded_read,
                                     .write = folded_write,
                                     .detail = DETAIL_FUNCTIONS};
