// Opens a file with speedscope's own importer, and prints each profile's unit and the weight of each stack as JSON.
// The package ships only its bundled page, so this runs the bundle until it has started to load the importer.
import { readFileSync, readdirSync } from 'node:fs';
import { runInNewContext } from 'node:vm';

const release = new URL('../node_modules/speedscope/dist/release/', import.meta.url);
const name = readdirSync(release).find((file) => /^speedscope-.*\.js$/.test(file)) ?? '';
const bundle = readFileSync(new URL(name, release), 'utf8');
const loading = [...bundle.matchAll(/var (\w+)=Promise\.resolve\(\)\.then\(\(\)=>\([\w$]+\(\),[\w$]+\)\);/g)][0];

/** @type {any} Stands for every part of a browser. */
const anything = new Proxy(function () {}, {
  get: (_, key) => (key === Symbol.toPrimitive ? () => '' : anything),
  apply: () => anything,
});
const browser = {
  window: anything,
  self: anything,
  document: anything,
  navigator: anything,
  TextDecoder,
  TextEncoder,
  atob,
};
const source = `${bundle.slice(0, loading.index + loading[0].length)}return ${loading[1]}})()`;
const importer = await runInNewContext(source, { ...browser, console: { log() {}, warn: console.error } });
const group = await importer.importProfileGroupFromText('exported', readFileSync(process.argv[2], 'utf8'));

const profiles = group.profiles.map((/** @type {any} */ profile) => {
  /** @type {Record<string, number>} */
  const stacks = {};
  /** @type {string[]} */
  const path = [];
  profile.forEachCallGrouped(
    (/** @type {any} */ node) => {
      path.push(node.frame.name);
      const stack = path.join(';');
      if (node.getSelfWeight()) stacks[stack] = (stacks[stack] ?? 0) + node.getSelfWeight();
    },
    () => path.pop(),
  );
  return { name: profile.getName(), unit: profile.getWeightUnit(), stacks };
});
console.log(JSON.stringify(profiles));
