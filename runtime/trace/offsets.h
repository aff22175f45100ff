/* What fast_path_x86_64.S knows of C's structures. Assembly takes the numbers, and C checks them. */
#pragma once

#ifdef __ASSEMBLER__
#define KNOWN(name, number, expression) .set name, number
#else
#include "call_cache.h"
#define KNOWN(name, number, expression) static_assert((number) == (expression), #name)
#endif

KNOWN(THREAD_GATE, 0, offsetof(struct this_thread, gate));
KNOWN(THREAD_LANE, 8, offsetof(struct this_thread, lane));
KNOWN(PAGE_EPOCH, 0, offsetof(struct process_page, epoch));
KNOWN(RUNTIME_TIMED, 0, offsetof(struct runtime, timed));
KNOWN(RUNTIME_BASE, 16, offsetof(struct runtime, memory.base));
KNOWN(SETTINGS_MIN_SPAN, 32, offsetof(struct trace_settings, min_span));
KNOWN(LANE_CACHE_MASK, 12, offsetof(struct trace_lane, cache_mask));
KNOWN(LANE_TOP, 16, offsetof(struct trace_lane, top));
KNOWN(LANE_LIMIT, 24, offsetof(struct trace_lane, limit));
KNOWN(LANE_CACHE, 32, offsetof(struct trace_lane, cache));
KNOWN(LANE_DEDUCTED, 40, offsetof(struct trace_lane, deducted));
KNOWN(LANE_CALLS_UNTIL_CALIBRATION, 48, offsetof(struct trace_lane, calls_until_calibration));
KNOWN(LANE_CYG_COST, 56, offsetof(struct trace_lane, hook_costs[HOOK_CYG]));
KNOWN(LANE_FENTRY_COST, 64, offsetof(struct trace_lane, hook_costs[HOOK_FENTRY]));
KNOWN(LANE_SPANS, 72, offsetof(struct trace_lane, spans));
KNOWN(COST_INNER, 0, offsetof(struct trace_hook_cost, inner));
KNOWN(COST_WHOLE, 4, offsetof(struct trace_hook_cost, whole));
KNOWN(FRAME_SP, 0, offsetof(struct trace_frame, sp));
KNOWN(FRAME_CFA, 8, offsetof(struct trace_frame, cfa));
KNOWN(FRAME_SITE, 16, offsetof(struct trace_frame, site));
KNOWN(FRAME_FUNCTION, 24, offsetof(struct trace_frame, function));
KNOWN(FRAME_CALL_SITE, 32, offsetof(struct trace_frame, call_site));
KNOWN(FRAME_NODE, 40, offsetof(struct trace_frame, context.node));
KNOWN(FRAME_START, 48, offsetof(struct trace_frame, start));
KNOWN(FRAME_CHILDREN, 56, offsetof(struct trace_frame, children));
KNOWN(FRAME_WALL_START, 64, offsetof(struct trace_frame, wall_start));
KNOWN(FRAME_FLAGS, 44, offsetof(struct trace_frame, context.node) + sizeof(uint32_t));
KNOWN(FRAME_SIZE, 72, sizeof(struct trace_frame));
KNOWN(FLAG_UNTRACED, 1, FRAME_UNTRACED);
KNOWN(CACHED_SITE, 0, offsetof(struct cached_call, site));
KNOWN(CACHED_PARENT, 8, offsetof(struct cached_call, parent));
KNOWN(CACHED_DISTANCE, 12, offsetof(struct cached_call, distance));
KNOWN(CACHED_NODE, 16, offsetof(struct cached_call, context.node));
KNOWN(CACHED_CFA_OFFSET, 24, offsetof(struct cached_call, cfa_offset));
KNOWN(CACHED_FLAGS, 20, offsetof(struct cached_call, context.node) + sizeof(uint32_t));
KNOWN(CACHED_SIZE, 32, sizeof(struct cached_call));
KNOWN(NODE_CALLS, 24, offsetof(struct trace_node, context.calls));
KNOWN(NODE_SELF, 40, offsetof(struct trace_node, times.self));
KNOWN(NODE_TOTAL_MAX, 48, offsetof(struct trace_node, times.total_max));
KNOWN(NODE_SELF_MAX, 56, offsetof(struct trace_node, times.self_max));
KNOWN(NODE_TOTAL_MIN, 64, offsetof(struct trace_node, times.total_min));
KNOWN(NODE_SELF_MIN, 72, offsetof(struct trace_node, times.self_min));
KNOWN(SPANS_COUNT, 12, offsetof(struct trace_spans, count));
KNOWN(SPANS_FIRST_START, 16, offsetof(struct trace_spans, spans[0].start));
KNOWN(SPANS_FIRST_END, 24, offsetof(struct trace_spans, spans[0].end));
KNOWN(SPANS_FIRST_NODE, 32, offsetof(struct trace_spans, spans[0].node));
KNOWN(SPAN_WORDS, 3, sizeof(struct trace_span) / sizeof(uint64_t));
KNOWN(SPANS_CAPACITY, 5460, TRACE_SPANS_CAPACITY);
KNOWN(SPAN_PREFETCH, 768, SPANS_FETCHED_AHEAD * sizeof(struct trace_span));
KNOWN(TIME_SHIFT, 8, TRACE_TIME_SHIFT);
KNOWN(CACHE_PARENT_SHIFT, 6, PARENT_SHIFT);
