// Prints, as JSON, the median seconds that Sonde's page and speedscope take to show one profile's flame graph, and
// that Sonde's takes to redraw. Usage: node page_timing.js PAGE_URL SPEEDSCOPE_URL
import { launch } from '../tests/web/browser.js';

/** @import {Browser, Page} from 'playwright-core' */

const ROUNDS = 3;
/** A redraw lasts a frame or two, so its median needs more readings. */
const OWN_TURNS_IN_A_ROUND = 3;

/**
 * Runs in the page. Both viewers draw the label "main" on a canvas, so one rule times both: each such label is noted
 * once the frame that holds it is done, counting from the last input or else from the start of loading.
 */
function watchDrawing() {
  let start = 0;
  for (const type of ['click', 'input'])
    addEventListener(
      type,
      (event) => {
        start = event.timeStamp;
      },
      true,
    );
  const { fillText } = CanvasRenderingContext2D.prototype;
  /** @type {typeof fillText} */
  CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
    const since = start;
    if (text === 'main')
      requestAnimationFrame(() => setTimeout(() => since === start && performance.measure('drawn', { start })));
    fillText.call(this, text, ...place);
  };
}

/**
 * @param {Page} page
 * @param {() => Promise<unknown>} act
 */
async function secondsUntilDrawn(page, act) {
  await page.evaluate(() => performance.clearMeasures());
  await act();
  const found = await page.waitForFunction(() => performance.getEntriesByName('drawn')[0]?.duration, null, {
    polling: 100,
    timeout: 120000,
  });
  await page.waitForTimeout(200);
  return Number(await found.jsonValue()) / 1000;
}

/**
 * @param {Browser} browser
 * @param {string} url
 */
async function open(browser, url) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  await page.addInitScript(watchDrawing);
  return { page, seconds: await secondsUntilDrawn(page, () => page.goto(url, { timeout: 120000 })) };
}

/**
 * @param {Browser} browser
 * @param {string} url
 */
async function timeOwnPage(browser, url) {
  const { page, seconds } = await open(browser, url);
  const canvas = page.locator('main canvas');
  const position = { x: 20, y: 50 };
  await canvas.hover({ position });
  await page.waitForTimeout(200);
  const zoom = await secondsUntilDrawn(page, () => canvas.click({ position }));
  await secondsUntilDrawn(page, () => page.getByRole('button', { name: 'Reset zoom' }).click());
  const search = await secondsUntilDrawn(page, () => page.getByRole('searchbox').fill('parse_1'));
  await page.close();
  return { load: seconds, zoom, search };
}

await using browser = await launch();
const [sondeUrl, speedscopeUrl] = process.argv.slice(2);
/** @type {Record<string, number[]>} */
const readings = { speedscope: [], load: [], zoom: [], search: [] };
for (let round = 0; round < ROUNDS; round++) {
  const rival = await open(browser, speedscopeUrl);
  await rival.page.close();
  readings.speedscope.push(rival.seconds);
  for (let turn = 0; turn < OWN_TURNS_IN_A_ROUND; turn++)
    for (const [key, seconds] of Object.entries(await timeOwnPage(browser, sondeUrl))) readings[key].push(seconds);
}
const medians = Object.entries(readings).map(([key, all]) => [key, all.sort((a, b) => a - b)[all.length >> 1]]);
console.log(JSON.stringify(Object.fromEntries(medians)));
