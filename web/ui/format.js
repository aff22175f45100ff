// Numbers for people, written as the terminal reports write them.

/** @typedef {{unit: string, decimals?: number}} Unit */

/** @type {Map<string, string[]>} */
const SCALES = new Map([
  ['ns', ['ns', 'µs', 'ms', 's']],
  ['bytes', ['B', 'kB', 'MB', 'GB']],
]);
const LONGEST_PATH = 44;
const GROUPED = new Intl.NumberFormat('en-US', { maximumFractionDigits: 9 });

/**
 * As printf rounds: an exact half goes to the even digit, where toFixed would go up.
 * @param {number} value
 * @param {number} digits
 */
function fixed(value, digits) {
  const isHalf = Math.abs(value * 2 ** (digits + 1)) % 2 === 1;
  const below = Math.trunc(value * 10 ** digits);
  return (isHalf && below % 2 === 0 ? below / 10 ** digits : value).toFixed(digits);
}

/** @param {number} value */
export function formatCount(value) {
  return GROUPED.format(value);
}

/**
 * @param {number} count
 * @param {string} one
 */
export function formatPlural(count, one, many = `${one}s`) {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

/**
 * @param {number} value
 * @param {Unit} unit
 */
export function formatAmount(value, { unit, decimals = 0 }) {
  let real = Math.round(value) / 10 ** decimals;
  const names = SCALES.get(unit);
  if (!names || real === 0) return formatCount(real || 0);
  let step = 0;
  for (; step < 3 && Math.abs(real) >= 999.5; step++) real /= 1000;
  const size = Math.abs(real);
  return `${fixed(real, step === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)} ${names[step]}`;
}

/**
 * Never rounds to 0% or 100% what is not.
 * @param {number} part
 */
export function formatShare(part, whole = 1) {
  const share = whole ? part / whole : 0;
  if (share > 0 && share < 0.0005) return '<0.1%';
  return `${fixed(share < 1 && share > 0.999 ? 99.9 : share * 100, 1)}%`;
}

/**
 * @param {number} change
 * @param {Unit} unit
 */
export function formatChange(change, unit) {
  return (change > 0 ? '+' : '') + formatAmount(change, unit);
}

/**
 * @param {number} before
 * @param {number} after
 */
export function formatGrowth(before, after) {
  if (before === after) return '';
  if (before === 0) return 'new';
  if (after === 0) return 'gone';
  return `${after > before ? '+' : ''}${(((after - before) / Math.abs(before)) * 100).toFixed(1)}%`;
}

/**
 * A moment, with the digits that tell it from one `step` away.
 * @param {number} time
 * @param {number} step
 * @param {string} unit
 * @param {number} [latest] Decides between seconds and smaller units, so that a row of times can share one.
 */
export function formatTime(time, step, unit, latest = time) {
  const names = SCALES.get(unit);
  if (!names || time === 0) return formatCount(Math.round(time));
  const power = Math.min(3, Math.floor(Math.log10(Math.max(latest, 1)) / 3));
  const digits = Math.max(0, power * 3 - Math.floor(Math.log10(Math.max(step, 1))));
  return `${(time / 1000 ** power).toFixed(digits)} ${names[power]}`;
}

/** @param {string} key Such as "deepest_stack". */
export function formatKey(key) {
  return key.charAt(0).toUpperCase() + key.slice(1).replaceAll('_', ' ');
}

/**
 * A long path keeps its end, which tells the most.
 * @param {string} path
 */
export function formatPath(path) {
  const parts = path.split('/');
  return path.length > LONGEST_PATH && parts.length > 3 ? `…/${parts.slice(-2).join('/')}` : path;
}
