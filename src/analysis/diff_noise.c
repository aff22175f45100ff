#include "analysis/diff_noise.h"

#include <math.h>

/* The chance of a false alarm in a row's self cost or total is this, times its share of the cost to the power 1.5. A
 * long tail of small rows then adds little, and in the large ones the tolerance stops most. */
constexpr double SELF_ALARM_RATE = 0.09;
constexpr double TOTAL_ALARM_RATE = 0.01;
constexpr double LARGEST_ALARM_RATE = 0.05;
constexpr double INDEPENDENT_LEVELS =
    5.0; /* Totals along a stack move together, so only a deeper profile pays for its depth. */

/* Drift is the logarithm of a factor, and losses are negative logarithms of likelihood. */
constexpr double USUAL_DRIFT = 0.04;
constexpr double LARGEST_DRIFT = 0.45;
constexpr double DRIFT_STEP = 0.005;
constexpr double CHANGED_ROW_LOSS = 3.0;
constexpr double UNUSUAL_DRIFT_LOSS =
    1.5 * CHANGED_ROW_LOSS; /* One row that moves has changed; two or more are drift. */
constexpr double LARGEST_VOTER_VARIANCE = 0.1;
constexpr double MEDIAN_OF_SQUARED_NORMAL = 0.455;
enum { VOTERS_FOR_DISPERSION = 12, ENOUGH_VOTERS = 10000 };

/* The time of traced calls is taken to be as uncertain as if it were sampled this finely. */
constexpr double MEASURED_GRAINS = 10000.0;
constexpr double MEASURED_GRAIN_NS = 50000.0;
/* What a period must be like to be believed. */
constexpr double SHORTEST_PERIOD = 10000.0;
constexpr double FEWEST_SAMPLES = 100.0;

/* A row that is large enough to say something about the drift. */
struct voter {
    double log_ratio, variance;
};

struct noise {
    const struct diff *diff;
    double grain[DIFF_SIDES]; /* The mean weight of a sample. */
    double dispersion;        /* How many times its expected variance the typical row shows. */
    double drift, drift_centre;
    double precision, weighted_sum; /* Over the rows that follow the drift. */
    double whole;                   /* The cost of both sides together. */
    double total_levels;
};

/* An amount on each side, and the weight of each sample behind it. */
struct observation {
    double value[DIFF_SIDES], grain[DIFF_SIDES];
};

static int compare_reals(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* Weights that came without their samples are counts, or else sums of periods. A fixed period divides them all, and a
 * varying one shows in the tail of stacks that were sampled once. */
static double guess_period(const struct diff_input *input)
{
    AUTO_VECTOR VECTOR(double) weights = {};
    uint64_t divisor = 0;
    double sum = 0;
    vector_for_each (cost, &input->profile->costs) {
        if (cost->metric != input->metric || cost->value <= 0)
            continue;
        divisor = common_divisor((uint64_t)cost->value, divisor);
        vector_push(&weights, (double)cost->value);
        sum += (double)cost->value;
    }
    vector_sort(&weights, compare_reals);
    double light = weights.count ? weights.items[weights.count / 10] : 0;
    double period =
        fmax((double)divisor * FEWEST_SAMPLES <= sum ? (double)divisor : 0, light * FEWEST_SAMPLES <= sum ? light : 0);
    period /= pow(10, input->profile->metrics.items[input->metric].decimals);
    return period >= SHORTEST_PERIOD ? period : 0;
}

static double grain_of_side(const struct diff *diff, enum diff_side side)
{
    const struct diff_input *input = &diff->inputs[side];
    const struct metric *metric = &input->profile->metrics.items[input->metric];
    double total = fabs((double)diff->whole[side].self), scale = pow(10, diff->decimals);
    if (diff->whole[side].samples)
        return total / (double)diff->whole[side].samples;
    if (!metric->exact)
        return fmax(guess_period(input) * scale, pow(10, diff->decimals - metric->decimals));
    bool is_time = strcmp(profile_text(input->profile, metric->unit), "ns") == 0;
    return fmax(total / MEASURED_GRAINS, is_time ? MEASURED_GRAIN_NS * scale : 1);
}

static struct observation observe(const struct noise *noise, const struct diff_figures *sides, bool total)
{
    struct observation seen;
    for (int side = 0; side < DIFF_SIDES; side++) {
        seen.value[side] = fmax((double)(total ? sides[side].total : sides[side].self), 0);
        /* A few heavy samples are less certain than their weight suggests. */
        double own_grain = !total && sides[side].samples ? seen.value[side] / (double)sides[side].samples : 0;
        seen.grain[side] = fmax(noise->grain[side], own_grain);
    }
    return seen;
}

static bool voter_of(const struct noise *noise, const struct observation *seen, struct voter *out)
{
    if (seen->value[DIFF_BEFORE] <= 0 || seen->value[DIFF_AFTER] <= 0)
        return false;
    double wobble = noise->diff->tolerance / 3;
    out->log_ratio = log(seen->value[DIFF_AFTER] / seen->value[DIFF_BEFORE]);
    out->variance = seen->grain[DIFF_BEFORE] / seen->value[DIFF_BEFORE] +
                    seen->grain[DIFF_AFTER] / seen->value[DIFF_AFTER] + wobble * wobble;
    return out->variance > 0 && out->variance < LARGEST_VOTER_VARIANCE;
}

static double loss_of(const struct voter *voter, double drift)
{
    return (voter->log_ratio - drift) * (voter->log_ratio - drift) / (2 * voter->variance);
}

static double loss_of_drift(double drift)
{
    return loss_of(&(struct voter){0, USUAL_DRIFT * USUAL_DRIFT}, drift);
}

typedef VECTOR(struct voter) voter_vector;

static void collect_voters(const struct noise *noise, voter_vector *voters)
{
    struct observation rest = {.grain = {noise->grain[DIFF_BEFORE], noise->grain[DIFF_AFTER]}};
    struct voter voter;
    vector_for_each (row, &noise->diff->rows) {
        struct observation seen = observe(noise, row->sides, false);
        if (voter_of(noise, &seen, &voter)) {
            vector_push(voters, voter);
        } else {
            rest.value[DIFF_BEFORE] += seen.value[DIFF_BEFORE];
            rest.value[DIFF_AFTER] += seen.value[DIFF_AFTER];
        }
    }
    if (voter_of(noise, &rest, &voter))
        vector_push(voters, voter);
}

/* The drift that explains most rows, where any row may instead have changed. */
static double likeliest_drift(const voter_vector *voters)
{
    size_t stride = 1 + voters->count / ENOUGH_VOTERS;
    double best = 0, least_loss = INFINITY;
    for (int step = -(int)(LARGEST_DRIFT / DRIFT_STEP); step * DRIFT_STEP <= LARGEST_DRIFT; step++) {
        double drift = step * DRIFT_STEP, loss = fmin(loss_of_drift(drift), UNUSUAL_DRIFT_LOSS);
        for (size_t i = 0; i < voters->count; i += stride)
            loss += fmin(loss_of(&voters->items[i], drift), CHANGED_ROW_LOSS);
        if (loss < least_loss) {
            least_loss = loss;
            best = drift;
        }
    }
    return best;
}

static void fit_drift(struct noise *noise)
{
    AUTO_VECTOR voter_vector voters = {};
    collect_voters(noise, &voters);
    noise->drift = likeliest_drift(&voters);
    noise->drift_centre = loss_of_drift(noise->drift) > UNUSUAL_DRIFT_LOSS ? noise->drift : 0;
    AUTO_VECTOR VECTOR(double) squares = {};
    vector_for_each (voter, &voters) {
        double loss = loss_of(voter, noise->drift);
        if (loss < CHANGED_ROW_LOSS) {
            noise->precision += 1 / voter->variance;
            noise->weighted_sum += voter->log_ratio / voter->variance;
        }
        /* Rows that are far out have changed, and say nothing of how much the others scatter. */
        if (loss < 4 * CHANGED_ROW_LOSS)
            vector_push(&squares, 2 * loss);
    }
    vector_sort(&squares, compare_reals);
    noise->dispersion = 1;
    if (squares.count >= VOTERS_FOR_DISPERSION)
        noise->dispersion = fmax(1, squares.items[(squares.count - 1) / 2] / MEDIAN_OF_SQUARED_NORMAL);
}

/* The drift as the other rows have it, so that no row can explain away its own change. */
static struct voter drift_without(const struct noise *noise, const struct diff_row *row)
{
    double precision = noise->precision + 1 / (USUAL_DRIFT * USUAL_DRIFT);
    double sum = noise->weighted_sum + noise->drift_centre / (USUAL_DRIFT * USUAL_DRIFT);
    struct observation seen = observe(noise, row->sides, false);
    struct voter own;
    if (voter_of(noise, &seen, &own) && loss_of(&own, noise->drift) < CHANGED_ROW_LOSS) {
        precision -= 1 / own.variance;
        sum -= own.log_ratio / own.variance;
    }
    return (struct voter){sum / precision, 1 / precision};
}

/* The number of standard deviations that is passed with this chance, either way; within 2% for small chances. */
static double critical_deviations(double chance)
{
    double surprise = -log(fmax(fmin(chance, LARGEST_ALARM_RATE), 1e-300));
    return sqrt(2 * surprise - log(M_PI * surprise));
}

/* Signed: how far the amount is from where the drift alone would put it, with 1 at the border of noise. */
static double departure(const struct noise *noise, const struct observation *seen, struct voter drift, double critical)
{
    double factor = exp(drift.log_ratio);
    double expected = seen->value[DIFF_BEFORE] * factor, after = seen->value[DIFF_AFTER], mean = (expected + after) / 2;
    double sampling = mean * (seen->grain[DIFF_AFTER] + factor * seen->grain[DIFF_BEFORE]);
    double deviation = sqrt(noise->dispersion * sampling + mean * mean * drift.variance);
    double whole_samples = fabs(after - expected) - fmin(seen->grain[DIFF_BEFORE], seen->grain[DIFF_AFTER]);
    if (whole_samples <= 0)
        return 0;
    double beyond_sampling = whole_samples / (deviation * critical);
    double beyond_tolerance = fabs(log(after / expected)) / log1p(noise->diff->tolerance);
    return copysign(fmin(beyond_sampling, beyond_tolerance), after - expected);
}

/* A change is real if it stands out both as it is and after the drift is taken off. */
static double evidence_of(const struct noise *noise, const struct diff_row *row, bool total)
{
    struct observation seen = observe(noise, row->sides, total);
    if (fabs(seen.value[DIFF_AFTER] - seen.value[DIFF_BEFORE]) <= MIN(seen.grain[DIFF_BEFORE], seen.grain[DIFF_AFTER]))
        return 0;
    double share = (seen.value[DIFF_BEFORE] + seen.value[DIFF_AFTER]) / noise->whole;
    double critical =
        critical_deviations(share * sqrt(share) * (total ? TOTAL_ALARM_RATE / noise->total_levels : SELF_ALARM_RATE));
    double plain = departure(noise, &seen, (struct voter){}, critical);
    double relative = departure(noise, &seen, drift_without(noise, row), critical);
    return plain * relative > 0 ? fmin(fabs(plain), fabs(relative)) : 0;
}

static void judge_noisy(struct diff *diff)
{
    struct noise noise = {diff, {grain_of_side(diff, DIFF_BEFORE), grain_of_side(diff, DIFF_AFTER)}};
    fit_drift(&noise);
    diff->drift = exp(noise.drift);
    noise.whole = fabs((double)diff->whole[DIFF_BEFORE].self) + fabs((double)diff->whole[DIFF_AFTER].self);
    double totals = 0;
    vector_for_each (row, &diff->rows)
        totals += (double)row->sides[DIFF_BEFORE].total + (double)row->sides[DIFF_AFTER].total;
    noise.total_levels = fmax(1, totals / noise.whole / INDEPENDENT_LEVELS);
    vector_for_each (row, &diff->rows) {
        double of_self = evidence_of(&noise, row, false),
               of_total = row->has_total ? evidence_of(&noise, row, true) : 0;
        row->self_changed = of_self >= 1;
        row->total_changed = of_total >= 1;
        row->evidence = fmax(of_self, of_total);
    }
}

void diff_judge(struct diff *diff)
{
    diff->drift = 1;
    if (diff->method != DIFF_EXACT)
        judge_noisy(diff);
    vector_for_each (row, &diff->rows) {
        const struct diff_figures *before = &row->sides[DIFF_BEFORE], *after = &row->sides[DIFF_AFTER];
        row->calls_changed = row->has_calls && before->calls != after->calls;
        if (diff->method == DIFF_EXACT) {
            row->self_changed = before->self != after->self;
            row->total_changed = row->has_total && before->total != after->total;
        }
        diff->changed_rows += diff_row_changed(row);
    }
}
