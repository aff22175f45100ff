// Uses the report in Chromium. tests/test_web.py makes the profiles and pages in the current directory, and runs this.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { after, test } from 'node:test';
import { launch } from './browser.js';
import {
  assertFunctionsEqual,
  assertTableEquals,
  colourAt,
  dragRange,
  go,
  hover,
  placeOn,
  press,
  readTable,
  sonde,
  sondeJson,
  stateOf,
  withPage,
} from './page.js';

/** @import {Page} from 'playwright-core' */

const browser = await launch();
after(() => browser.close());

/**
 * @param {string} name
 * @param {string} address
 * @param {(page: Page) => Promise<void>} use
 * @param {import('playwright-core').BrowserContextOptions} [options]
 */
function pageTest(name, address, use, options) {
  test(name, { skip: !existsSync(address.split('#')[0]) }, () => withPage(browser, address, use, options));
}

const tabs = (/** @type {Page} */ page) => page.locator('nav button').allInnerTexts();

/** @type {(page: Page, label: string, title: string) => Promise<string[]>} */
const column = async (page, label, title) => (await readTable(page, label)).map((row) => row[title]);

/** @type {(page: Page, name: string) => Promise<void>} */
const choose = (page, name) => page.locator('main').getByText(name, { exact: true }).first().click();

pageTest('the flame graph zooms, searches and inverts, and Back retraces it', 'small.html', async (page) => {
  assert.deepEqual(await tabs(page), ['Summary', 'Flame graph', 'Functions', 'Call tree']);
  assert.match(await page.locator('.verdict').innerText(), /90\.0% whole stacks/);
  await press(page, 'Flame graph');
  assert.match(await hover(page, 0.1, 2), /^parse .*Total 600 60\.0% Self 100 10\.0%/);
  assert.match(await hover(page, 0.95, 1), /^\[truncated\] .*Total 100 10\.0%/);

  await page.mouse.click(...(await placeOn(page, 0.7, 2)));
  assert.match(await hover(page, 0.05, 2), /^emit .*Total 300 /);
  await page.reload();
  assert.match(await hover(page, 0.05, 3), /^copy .*Total 200 /);
  await page.goBack();
  await page.getByText('Reset zoom').waitFor({ state: 'hidden' });
  assert.match(await hover(page, 0.05, 2), /^parse /);

  const [parse, copy] = [await colourAt(page, 0.1, 2), await colourAt(page, 0.7, 3)];
  await page.getByRole('searchbox').fill('^cop');
  assert.equal(await page.locator('.search output').innerText(), 'Matched 45.0% (450)');
  assert.deepEqual(await colourAt(page, 0.7, 3), copy);
  assert.notDeepEqual(await colourAt(page, 0.1, 2), parse);

  await press(page, 'Bottom-up');
  assert.match(await hover(page, 0.1, 1), /^copy .*Self 450 45\.0%/);
  assert.match(await hover(page, 0.1, 2), /^emit .*Total 200 /);
});

pageTest('the keyboard reaches everything', 'small.html', async (page) => {
  const type = async (/** @type {string[]} */ ...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await type('2', 'ArrowDown', 'ArrowDown', 'ArrowRight', 'Enter');
  assert.equal(await page.locator('.details h2').innerText(), 'emit');
  await type('f', '3');
  await assertFunctionsEqual(page, 'small.folded', '--focus', 'emit');
  await press(page, 'Clear all');
  await type('4', 'ArrowDown', 'ArrowLeft');
  assert.deepEqual(await column(page, 'Call tree', 'Function, then what it calls'), ['main', '[truncated]', 'copy']);
  await type('i', '/', 'l', 'e', 'x', 'Enter', 'Home', 'ArrowRight');
  assert.deepEqual(await column(page, 'Call tree', 'Function, then what calls it'), ['lex', 'parse']);
  await type('Escape');
  assert.equal((await stateOf(page)).search, undefined);
});

pageTest('tables sort, and a function shows its callers and callees', 'small.html#view=functions', async (page) => {
  assert.deepEqual((await column(page, 'Functions', 'Function')).slice(0, 2), ['copy', 'lex']);
  await page.locator('main th button[name=total]').click();
  assert.deepEqual(await column(page, 'Functions', 'Function'), ['main', 'parse', 'copy', 'lex', 'emit']);
  await page.locator('main th button[name=total]').click();
  assert.equal((await column(page, 'Functions', 'Function'))[0], 'emit');
  await choose(page, 'parse');
  const report = sondeJson('report', 'small.folded', '--function', 'parse');
  await assertTableEquals(page, 'Callers', ['Caller', 'Total'], report, report.callers);
  await assertTableEquals(page, 'Callees', ['Callee', 'Total'], report, report.callees);
  await press(page, 'Hide', '.details');
  await assertFunctionsEqual(page, 'small.folded', '--hide', 'parse');
});

pageTest('filters give the figures that they give in the terminal', 'tangled.html', async (page) => {
  for (const [fragment, ...flags] of [
    [''],
    ['fold=1', '--fold-recursion'],
    ['hide=/[a-d]', '--hide', '[a-d]'],
    ['focus=/e&ignore=/b', '--focus', 'e', '--ignore', 'b'],
    ['focus=/c&hide=/[cg]&fold=1', '--focus', 'c', '--hide', '[cg]', '--fold-recursion'],
  ]) {
    await go(page, `view=functions&${fragment}`);
    await assertFunctionsEqual(page, 'tangled.folded', ...flags);
  }
});

pageTest(
  'a search matches the cost that a focus would keep, however the tree is reshaped',
  'tangled.html',
  async (page) => {
    for (const [fragment, ...flags] of [[''], ['fold=1', '--fold-recursion'], ['hide=/[ad]', '--hide', '[ad]']]) {
      await go(page, `view=flame&search=[bc]&${fragment}`);
      const stacks = sonde('export', 'tangled.folded', '--to', 'folded', ...flags).matchAll(
        /(?:^|;)[bc][; ](?:.* )?(\d+)$/gm,
      );
      const cost = [...stacks].reduce((sum, [, weight]) => sum + Number(weight), 0);
      assert.match(
        await page.locator('.search output').innerText(),
        new RegExp(`\\(${cost.toLocaleString('en-US')}\\)`),
      );
    }
  },
);

pageTest('a damaged address shows the page all the same', 'small.html', async (page) => {
  for (const view of ['flame', 'functions', 'tree', 'constructor']) {
    await go(
      page,
      `view=${view}&fn=99&metric=-1&zoom=zz.%&window=5:9&time=a&hide=f99&focus=m7&ignore=&search=(&sort=x`,
    );
    await page.locator('main > *').waitFor();
  }
  await press(page, 'Clear all');
  assert.equal((await readTable(page, 'Hottest functions')).length, 5);
});

pageTest('names stay text', 'hostile.html', async (page) => {
  for (const view of ['Flame graph', 'Call tree', 'Functions']) await press(page, view, 'nav');
  await assertFunctionsEqual(page, 'hostile.folded');
  await choose(page, '<img src=x onerror=alert(1)>');
  await press(page, 'Focus', '.details');
  assert.equal(await page.locator('.chip .name').innerText(), '<img src=x onerror=alert(1)>');
  assert.equal(await page.locator('img').count(), 0);
});

pageTest('names stay text in a picture', 'hostile.svg', async (page) => {
  assert.equal(await page.locator('parsererror, script, img').count(), 0);
});

pageTest(
  'with no script there is still a summary',
  'hostile.html',
  async (page) => {
    assert.match(await page.locator('pre').innerText(), /<\/script><script>alert/);
  },
  { javaScriptEnabled: false },
);

pageTest(
  'a narrow window needs no sideways scrolling, and dark follows the system',
  'sampled.html',
  async (page) => {
    for (const view of await tabs(page)) {
      await press(page, view, 'nav');
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), view);
    }
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    assert.notEqual(await background(), 'rgb(255, 255, 255)');
    await press(page, 'Light or dark');
    assert.equal(await background(), 'rgb(255, 255, 255)');
  },
  { viewport: { width: 380, height: 700 }, colorScheme: 'dark' },
);

pageTest('a sampled profile filters by time, thread and kind of code', 'sampled.html#view=timeline', async (page) => {
  await page.getByRole('button', { name: '</script><b>"alone"' }).waitFor();
  await page.getByText('Stacks over time').waitFor();
  const range = await dragRange(page, 0.1, 0.9);
  await press(page, 'Functions');
  await assertFunctionsEqual(page, 'sampled.sonde', '--time', range);
  await press(page, 'Modules');
  await assertTableEquals(
    page,
    'Modules',
    ['Module', 'Self', 'Total'],
    sondeJson('report', 'sampled.sonde', '--by', 'module', '--time', range),
  );

  await go(page, 'view=threads');
  const threads = sondeJson('report', 'sampled.sonde', '--by', 'thread');
  await assertTableEquals(page, 'Threads', ['Thread', 'Self'], threads);
  await page.locator('main tr[aria-rowindex]').first().click();
  await press(page, 'Functions');
  await assertFunctionsEqual(page, 'sampled.sonde', '--thread', String(threads.rows[0].tid));

  await go(page, 'view=functions');
  for (const name of ['Hide system code', 'Hide inlined', 'Fold recursion']) await press(page, name);
  await assertFunctionsEqual(page, 'sampled.sonde', '--no-system', '--no-inline', '--fold-recursion');
});

pageTest('amounts and shares are rounded as in the terminal', 'halves.html#view=functions', async (page) => {
  const text = sonde('report', 'halves.script');
  const rows = await readTable(page, 'Functions');
  assert.equal(rows.length, 3);
  for (const { Self, Function } of rows) {
    const [, amount, share] = /^(.*) (\S+)$/.exec(Self) ?? [];
    assert.match(text, new RegExp(`${share} +${amount} .*${Function}`));
  }
});

for (const [file, hasText] of /** @type {const} */ ([
  ['sampled.html', false],
  ['with-source.html', true],
]))
  pageTest(
    `${file} has lines and instructions, and source text only if asked`,
    `${file}#view=functions`,
    async (page) => {
      await choose(page, 'merge');
      const source = await page.getByRole('region', { name: 'Source' }).innerText();
      assert.match(source, /sorter\.c[^]*\d%/);
      assert.equal(source.includes('The text of the hottest loop'), hasText);
      assert.match(await page.getByRole('region', { name: 'Assembly' }).innerText(), /\d%[^]*mov/);
    },
  );

pageTest(
  'a traced profile has calls, extremes and a chart of the calls',
  'traced.html#view=functions',
  async (page) => {
    await assertFunctionsEqual(page, 'traced.sonde');
    await go(page, 'view=functions&hide=/merge');
    await assertFunctionsEqual(page, 'traced.sonde', '--hide', 'merge');
    await go(page, 'view=functions&ignore=/merge');
    await assertFunctionsEqual(page, 'traced.sonde', '--ignore', 'merge');
    await go(page, 'view=timeline');
    await page.locator('.calls canvas').waitFor();
    await press(page, 'start');
    await press(page, 'Zoom to range');
    assert.match(await hover(page, 0.5, 1), /^main .*Duration/);
    const range = await dragRange(page, 0.2, 0.8);
    await press(page, 'Functions');
    await assertFunctionsEqual(page, 'traced.sonde', '--time', range);
  },
);

pageTest('calls that lost time to --ignore have no lengths', 'ignored.html#view=functions', (page) =>
  assertFunctionsEqual(page, 'traced.sonde', '--ignore', 'merge'),
);

pageTest(
  'an emulated profile has exact counts and the instruction mix',
  'emulated.html#view=functions',
  async (page) => {
    await assertFunctionsEqual(page, 'emulated.sonde');
    await press(page, 'Instructions');
    const [{ name, self }] = sondeJson('mix', 'emulated.sonde', '--by', 'mnemonic').rows;
    const first = await page.getByRole('table', { name: 'By mnemonic' }).locator('tr').first().innerText();
    assert.match(first, new RegExp(`^${name}\\s.*\\s${self.toLocaleString('en-US')}$`, 's'));
  },
);

pageTest(
  'a graph with no stacks has no flame graph, and a choice of metric',
  'graph.html#view=functions',
  async (page) => {
    assert.deepEqual(await tabs(page), ['Summary', 'Functions', 'Threads', 'Modules']);
    await assertFunctionsEqual(page, 'graph.callgrind');
    await page.getByLabel('Metric').selectOption({ index: 1 });
    await assertFunctionsEqual(page, 'graph.callgrind', '--metric', 'Misses');
    await choose(page, 'leaf');
    const report = sondeJson('report', 'graph.callgrind', '--metric', 'Misses', '--function', 'leaf');
    await assertTableEquals(page, 'Callers', ['Caller', 'Total', 'Calls'], report, report.callers);
    await page.getByLabel('Thread', { exact: true }).selectOption({ index: 2 });
    await assertFunctionsEqual(page, 'graph.callgrind', '--metric', 'Misses', '--thread', '2');
  },
);

pageTest('a comparison colours what changed', 'diff.html#view=flame', async (page) => {
  const warmth = async (/** @type {number} */ across) => {
    const [red, , blue] = await colourAt(page, across, 2);
    return Math.abs(red - blue) < 16 ? 'grey' : red > blue ? 'red' : 'blue';
  };
  assert.deepEqual([await warmth(0.1), await warmth(0.7), await warmth(0.95)], ['red', 'grey', 'blue']);
  assert.match(await hover(page, 0.1, 2), /^slower .*Before 4,000 After 6,000 Change \+2,000 \+50\.0%/);
  await press(page, 'Widths before');
  assert.match(await hover(page, 0.97, 2), /^removed .*gone/);
  await press(page, 'Functions');
  const changes = (await readTable(page, 'Functions')).map((row) => `${row.Function} ${row['Self change']}`);
  assert.deepEqual(changes, [
    'slower +2,000 +50.0%',
    'faster -1,500 -60.0%',
    'removed -1,000 gone',
    'steady +10 +0.3%',
    'main 0',
  ]);
});

pageTest('a stack 10,000 frames deep can be followed to its end', 'deep.html#view=flame', async (page) => {
  await page.waitForFunction(() => (document.querySelector('main .scrolling-canvas')?.scrollHeight ?? 0) >= 10000 * 20);
  await page.locator('main .scrolling-canvas').evaluate((area) => {
    area.scrollTop = 10000 * 20;
    area.dispatchEvent(new Event('scroll'));
  });
  const chart = await page.locator('main canvas').boundingBox();
  await page.mouse.click(100, (chart?.y ?? 0) + (chart?.height ?? 0) - 10);
  assert.equal(await page.locator('.details h2').innerText(), 'bottom');
  await press(page, 'Bottom-up');
  await press(page, 'Call tree');
  await press(page, 'Follow hot path');
  assert.equal(await page.locator('.details h2').innerText(), 'main');
  await go(page, 'view=functions&fold=1');
  await assertFunctionsEqual(page, 'deep.folded', '--fold-recursion');
});

pageTest('a tree too large for the page is cut, says so, and keeps exact figures', 'huge.html', async (page) => {
  assert.match(await page.locator('.verdict').innerText(), /merged into \[small calls\]/);
  await press(page, 'Functions', 'nav');
  await assertFunctionsEqual(page, 'huge.folded');
});
