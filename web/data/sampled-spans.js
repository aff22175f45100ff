// Stacks in order of time, for a profile that has samples and no calls. A frame that neighbouring samples share is
// drawn as one span, though it may have been many calls.

/** @import {Columns, Report} from './report.js' */

/** @typedef {{thread: number, start: number, node: number, value: number, sum: number}} Moment */

const MOST_MOMENTS = 40000;
const MOST_SPANS = 1000000;
/** Shared frames bridge a pause of this share of the timeline, or a thread that is often preempted would be a comb. */
const BRIDGED_SHARE = 0.02;

/**
 * The costliest stack of each thread in each stretch of time, in order of time. The busiest thread comes first.
 * @param {Columns} timed
 * @param {number} wanted A metric.
 * @param {number} length Of a stretch: a multiple of the step.
 */
function pickMoments({ slot, metric, thread, node, value, step: [step] }, wanted, length) {
  /** @type {Map<number, Moment[]>} */
  const byThread = new Map();
  for (let row = 0; row < slot.length; row++) {
    if (metric[row] !== wanted || value[row] <= 0) continue;
    const start = Math.floor((slot[row] * step) / length) * length;
    const moments = byThread.get(thread[row]) ?? [];
    byThread.set(thread[row], moments);
    if (moments.at(-1)?.start !== start) moments.push({ thread: thread[row], start, node: 0, value: 0, sum: 0 });
    const moment = moments[moments.length - 1];
    moment.sum += value[row];
    if (value[row] > moment.value) Object.assign(moment, { node: node[row], value: value[row] });
  }
  return [...byThread.values()].sort((a, b) => b.length - a.length).flat();
}

/**
 * How long a moment's samples stand for: their own weight if that is time, or else the usual gap between samples.
 * @param {Report} report
 * @param {number} metric
 * @param {Moment[]} moments
 * @returns {(moment: Moment) => number}
 */
function lengthRule(report, metric, moments) {
  if (report.metrics[metric].unit === report.timeUnit) return ({ sum }) => sum;
  const gaps = Float64Array.from(moments, ({ start }, index) => start - (moments[index - 1]?.start ?? start));
  const usual = gaps.sort()[gaps.length >> 1];
  return () => usual;
}

/**
 * Null if there would be too many spans.
 * @param {Report} report
 * @param {Moment[]} moments
 * @param {(moment: Moment) => number} lengthOf
 */
function joinMoments({ nodes: { parent }, period }, moments, lengthOf) {
  /** @type {Record<string, number[]>} */
  const spans = { thread: [], start: [], duration: [], node: [] };
  /** @type {number[]} The spans of the current stack, from the outermost. */
  const open = [];
  const isOpen = new Uint8Array(parent.length);
  /** @type {(kept: number, time: number) => void} Ends the spans below the node `kept`. */
  const closeBelow = (kept, time) => {
    for (let span = open.at(-1); span !== undefined && spans.node[span] !== kept; span = open.at(-1)) {
      spans.duration[span] = time - spans.start[span];
      isOpen[spans.node[span]] = 0;
      open.pop();
    }
  };
  let end = 0;
  for (const [index, moment] of moments.entries()) {
    const entered = [];
    let shared = moment.node;
    for (; shared > 0 && !isOpen[shared]; shared = parent[shared]) entered.push(shared);
    closeBelow(shared, Math.min(end, moment.start));
    for (const node of entered.reverse()) {
      open.push(spans.node.push(node) - 1);
      spans.thread.push(moment.thread);
      spans.start.push(moment.start);
      spans.duration.push(0);
      isOpen[node] = 1;
    }
    const next = moments[index + 1];
    end = moment.start + lengthOf(moment);
    if (next?.thread !== moment.thread || next.start - end > BRIDGED_SHARE * (period.end - period.start))
      closeBelow(0, end);
    if (spans.node.length > MOST_SPANS) return null;
  }
  return Object.fromEntries(Object.entries(spans).map(([name, values]) => [name, Float64Array.from(values)]));
}

/**
 * Spans in the form that a traced profile has them, as finely as memory allows.
 * @param {Report} report
 * @param {Columns} timed
 * @param {number} metric
 * @returns {Columns | null}
 */
export function spansFromSamples(report, timed, metric) {
  const whole = report.period.end - report.period.start;
  for (let length = timed.step[0]; length <= whole; length *= 2) {
    const moments = pickMoments(timed, metric, length);
    if (moments.length > MOST_MOMENTS) continue;
    const lengthOf = lengthRule(report, metric, moments);
    const spans = joinMoments(report, moments, (moment) => Math.max(lengthOf(moment), length));
    if (spans) return spans;
  }
  return null;
}
