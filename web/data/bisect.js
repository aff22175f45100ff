// Binary search.

/**
 * The first index below `count` that passes a test which all later ones pass too; `count` if none does.
 * @param {number} count
 * @param {(index: number) => boolean} passes
 */
export function firstIndex(count, passes) {
  let low = 0;
  for (let high = count; low < high;) {
    const middle = (low + high) >> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
