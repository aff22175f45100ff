// Opens exported pages and reads them as a person would, and asks `sonde` for the figures that they should show.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { formatAmount, formatCount, formatShare } from '../../web/ui/format.js';

/** @import {Browser, Page} from 'playwright-core' */

export const BOX_HEIGHT = 20;

/** @param {string[]} words */
export function sonde(...words) {
  return execFileSync(process.env.SONDE ?? 'sonde', words, { encoding: 'utf8', stdio: 'pipe', maxBuffer: 1 << 28 });
}

/** @param {string[]} words */
export function sondeJson(...words) {
  return JSON.parse(sonde(...words, '--format', 'json'));
}

/**
 * Runs `use` on a page, and fails if the page logs anything, throws, opens a dialog or makes a request.
 * @param {Browser} browser
 * @param {string} address A file in the current directory, perhaps with a fragment.
 * @param {(page: Page) => Promise<void>} use
 * @param {import('playwright-core').BrowserContextOptions} [options]
 */
export async function withPage(browser, address, use, options = {}) {
  const [file, fragment = ''] = address.split('#');
  const url = pathToFileURL(resolve(file)).href;
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, ...options });
  page.setDefaultTimeout(120000);
  /** @type {string[]} */
  const problems = [];
  page.on('console', (message) => problems.push(message.text()));
  page.on('pageerror', (error) => problems.push(String(error.stack)));
  page.on('dialog', (dialog) => problems.push(dialog.message()));
  page.on('request', (request) => request.url().split('#')[0] !== url && problems.push(request.url()));
  try {
    await page.goto(`${url}#${fragment}`);
    await page.locator(options.javaScriptEnabled === false ? 'pre' : 'main > *, svg').waitFor();
    await use(page);
  } finally {
    await page.close();
    assert.deepEqual(problems, []);
  }
}

/**
 * Follows a link within the page.
 * @param {Page} page
 * @param {string} fragment
 */
export function go(page, fragment) {
  return page.evaluate(
    (hash) =>
      new Promise((arrived) => {
        addEventListener('hashchange', () => arrived(undefined), { once: true });
        location.hash = hash;
      }),
    fragment,
  );
}

/** @param {Page} page */
export function stateOf(page) {
  return page.evaluate(() => Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
}

/**
 * @param {Page} page
 * @param {string} name
 * @param {string} [within]
 */
export function press(page, name, within = 'body') {
  return page.locator(within).getByRole('button', { name, exact: true }).click();
}

/**
 * Scrolls through a table, and gives each row's text by the titles of the columns.
 * @param {Page} page
 * @param {string} label
 * @returns {Promise<Record<string, string>[]>}
 */
export function readTable(page, label) {
  return page.locator(`table[aria-label="${label}"]`).evaluate((/** @type {HTMLTableElement} */ table) => {
    const area = /** @type {HTMLElement} */ (table.parentElement);
    const titles = [...table.rows[0].cells].map((cell) => cell.textContent ?? '');
    const textOf = (/** @type {Element} */ cell) =>
      (cell.querySelector('.name') && cell.getAttribute('title')) ??
      [...(cell.querySelector('.pair')?.children ?? [cell])]
        .map((part) => part.textContent)
        .join(' ')
        .trim();
    const rows = new Map();
    for (let top = 0; top === 0 || top < area.scrollHeight; top += innerHeight) {
      area.scrollTop = top;
      area.dispatchEvent(new Event('scroll'));
      for (const row of table.querySelectorAll('tr[aria-rowindex]'))
        rows.set(row.ariaRowIndex, Object.fromEntries([...row.children].map((cell, at) => [titles[at], textOf(cell)])));
    }
    area.scrollTop = 0;
    area.dispatchEvent(new Event('scroll'));
    return [...rows.values()];
  });
}

const COUNTS = { Calls: 'calls', 'Calls made': 'calls_made' };
const TIMES = {
  Min: 'total_min',
  Mean: 'total_mean',
  Max: 'total_max',
  'Self min': 'self_min',
  'Self mean': 'self_mean',
  'Self max': 'self_max',
};

/**
 * The figures of a row of `sonde report`, as the page should write them.
 * @param {any} report
 * @param {Record<string, number>} row
 */
function figuresOf(report, row) {
  /** @type {(titles: Record<string, string>, format: (value: number) => string) => string[][]} */
  const cells = (titles, format) =>
    Object.entries(titles)
      .filter(([, key]) => key in row)
      .map(([title, key]) => [title, format(row[key])]);
  return Object.fromEntries([
    ...cells({ Self: 'self', Total: 'total' }, (value) =>
      value ? `${formatAmount(value, report)} ${formatShare(value, report.total)}` : '0',
    ),
    ...cells(COUNTS, formatCount),
    ...cells(TIMES, (value) => formatAmount(value, report)),
  ]);
}

/**
 * @param {Record<string, string>[]} rows
 * @param {string[]} titles
 */
function inOrder(rows, titles) {
  return rows.map((row) => titles.map((title) => row[title] ?? '').join(' | ')).sort();
}

/**
 * Checks that the table of functions has the rows of `sonde report`, every figure of them, and no others.
 * @param {Page} page
 * @param {string[]} words For `sonde report`.
 */
export async function assertFunctionsEqual(page, ...words) {
  const report = sondeJson('report', ...words);
  const titles = ['Function', 'Self', 'Total', ...Object.keys(COUNTS), ...Object.keys(TIMES)];
  const expected = report.rows.map((/** @type {any} */ row) => ({ Function: row.name, ...figuresOf(report, row) }));
  assert.ok(expected.length > 0);
  assert.deepEqual(inOrder(await readTable(page, 'Functions'), titles), inOrder(expected, titles), words.join(' '));
}

/**
 * Checks the names and some figures of any table against rows of a report.
 * @param {Page} page
 * @param {string} label
 * @param {string[]} titles The name's comes first.
 * @param {any} report
 */
export async function assertTableEquals(page, label, titles, report, rows = report.rows) {
  const expected = rows.map((/** @type {any} */ row) => ({ [titles[0]]: row.name, ...figuresOf(report, row) }));
  assert.ok(expected.length > 0);
  assert.deepEqual(inOrder(await readTable(page, label), titles), inOrder(expected, titles));
}

/**
 * A place on the view's chart.
 * @param {Page} page
 * @param {number} across A share of its width.
 * @param {number} row
 */
export async function placeOn(page, across, row) {
  const box = await page.locator('main .scrolling-canvas canvas').boundingBox();
  assert.ok(box);
  return /** @type {[number, number]} */ ([box.x + across * box.width, box.y + (row + 0.5) * BOX_HEIGHT]);
}

/**
 * The words of the tooltip at a place on the view's chart.
 * @param {Page} page
 * @param {number} across
 * @param {number} row
 */
export async function hover(page, across, row) {
  const [x, y] = await placeOn(page, across, row);
  await page.mouse.move(x + 1, y);
  await page.mouse.move(x, y);
  return (await page.getByRole('tooltip').innerText()).replace(/\s+/g, ' ');
}

/**
 * The red, green and blue at a place on the view's chart, above any label.
 * @param {Page} page
 * @param {number} across
 * @param {number} row
 */
export function colourAt(page, across, row) {
  return page.locator('main .scrolling-canvas canvas').evaluate(
    (/** @type {HTMLCanvasElement} */ canvas, [x, y]) => {
      const copy = new OffscreenCanvas(1, 1).getContext('2d');
      copy?.drawImage(canvas, -Math.round(x * canvas.width), -y);
      return [...(copy?.getImageData(0, 0, 1, 1).data.slice(0, 3) ?? [])];
    },
    [across, row * BOX_HEIGHT + 2],
  );
}

/**
 * Drags over a track, and returns the range as `--time` takes it.
 * @param {Page} page
 * @param {number} from A share of its width.
 * @param {number} to
 */
export async function dragRange(page, from, to) {
  const box = await page.locator('canvas.track:visible').first().boundingBox();
  assert.ok(box);
  await page.mouse.move(box.x + from * box.width, box.y + 8);
  await page.mouse.down();
  await page.mouse.move(box.x + to * box.width, box.y + 8);
  await page.mouse.up();
  return (await stateOf(page)).time
    .split(':')
    .map((end) => `${end}ns`)
    .join(':');
}
