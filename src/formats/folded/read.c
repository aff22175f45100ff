#include "formats/folded/folded.h"

#include "formats/interchange.h"
#include "formats/text_lines.h"

#include <math.h>

enum { MOST_DECIMALS = 9, MOST_EXPONENT = 400, LINES_TO_RECOGNIZE = 200 };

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

struct reader {
    struct profile *profile;
    struct stack_builder stacks;
    id_vector location_of_name; /* By string id; 0 until it is known, then the location plus 1. */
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
    *weight = (struct weight){0};
    bool has_digits = false, in_fraction = false;
    size_t at = 0;
    for (; at < word.size && at < MOST_EXPONENT; at++) {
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
        if (__builtin_mul_overflow(weight->digits, 10, &weight->digits))
            return false;
    return weight->digits <= INT64_MAX;
}

/* Removes the weight at the end of a line. False unless there is one, and something before it. */
static bool take_weight(struct bytes *line, struct weight *weight)
{
    return parse_weight(bytes_take_last_word(line), weight) && line->size;
}

static long double weight_times(struct weight weight, int power_of_ten)
{
    int exponent = weight.exponent + power_of_ten;
    return exponent ? weight.digits * powl(10, exponent) : weight.digits;
}

static struct survey survey_lines(struct text_lines *lines, uint64_t limit)
{
    struct survey survey = {0}, first_weights = {0};
    for (struct bytes line; survey.lines < limit && text_lines_next(lines, &line); survey.lines++) {
        struct weight weight;
        if (!take_weight(&line, &weight))
            continue;
        survey.stacks++;
        survey.stacks_with_callers += memchr(line.data, ';', line.size) != NULL;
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

static uint32_t location_of(struct reader *reader, struct bytes name)
{
    struct profile *profile = reader->profile;
    uint32_t string = profile_intern_bytes(profile, name);
    while (reader->location_of_name.count <= string)
        vector_push(&reader->location_of_name, 0);
    uint32_t *known = &reader->location_of_name.items[string];
    if (*known == 0) {
        bool in_kernel = bytes_end_with(name, "_[k]");
        uint32_t function = profile_function(
            profile,
            (struct function){.name = string,
                              .module = profile_module(profile, in_kernel ? "[kernel]" : "", (struct bytes){0}),
                              .flags = bytes_are(name, "[unknown]") ? FUNCTION_UNNAMED : 0});
        *known = profile_source_location(profile, function, 0, 0) + 1;
    }
    return *known - 1;
}

/* NO_ID when there are no frames. */
static uint32_t read_stack(struct reader *reader, struct bytes text)
{
    bool truncated = text.size > strlen(TRUNCATED_NAME ";") && bytes_take_prefix(&text, TRUNCATED_NAME ";");
    id_vector *locations = &reader->stacks.locations;
    while (text.size) {
        struct bytes name = take_frame(&text);
        if (name.size)
            vector_push(locations, location_of(reader, name));
    }
    if (locations->count == 0)
        return NO_ID;
    vector_reverse(locations);
    return stack_builder_finish(&reader->stacks, reader->profile, truncated ? STACK_CUT_BY_SOURCE : STACK_WHOLE);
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
    for (size_t i = 0; stack != NO_ID && i < profile->metrics.count; i++) {
        int64_t value = llroundl(weight_times(weights[i], profile->metrics.items[i].decimals));
        if (value)
            profile_sum_cost(profile, (struct cost){.stack = stack, .metric = (uint16_t)i, .value = value});
    }
    return stack != NO_ID;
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
    return NULL;
}

static struct error *folded_read(struct profile *profile, const struct input *input)
{
    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init_input(&lines, input);
    struct survey survey = survey_lines(&lines, UINT64_MAX);
    TRY(add_metrics(profile, &survey));
    profile_add_thread(profile, profile_add_process(profile, 0, NULL), 0, NULL);
    struct reader reader = {.profile = profile};
    for (struct bytes line; text_lines_next(&lines, &line);)
        if (!read_line(&reader, line))
            text_lines_reject(&lines);
    text_lines_report(&lines, profile, "frames joined by semicolons, a space, and a weight such as 12 or 0.5");
    stack_builder_deinit(&reader.stacks);
    vector_deinit(&reader.location_of_name);
    return NULL;
}

const struct format folded_format = {.name = "folded",
                                     .recognize = folded_recognize,
                                     .read = folded_read,
                                     .write = folded_write,
                                     .detail = DETAIL_FUNCTIONS};
