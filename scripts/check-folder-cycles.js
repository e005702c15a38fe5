// Fails if source folders import each other in a circle. Biome checks the same for single files.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';

const ROOTS = ['agent', 'server', 'shared', 'scripts'];

/** For each folder, the folders that it imports, each with one import as an example. */
const imports = new Map();
for (const root of ROOTS) {
  for (const name of readdirSync(root, { recursive: true }).filter((name) => /\.tsx?$/.test(name))) {
    const file = join(root, name);
    for (const [, path] of readFileSync(file, 'utf8').matchAll(/(?:from |import ?\(?)'(\.[^']+)'/g)) {
      const target = join(dirname(file), path);
      const [from, to] = [dirname(file).split(sep), dirname(target).split(sep)];
      // A subfolder counts as part of its parent, so compare the two paths where they first differ.
      const depth = [...from, ''].findIndex((part, at) => part !== to[at]) + 1;
      const [a, b] = [from, to].map((parts) => parts.slice(0, depth).join('/'));
      if (a !== b) imports.set(a, (imports.get(a) ?? new Map()).set(b, `${file} imports ${target}`));
    }
  }
}

const checked = new Set();
function check(folder, trail) {
  const start = trail.findIndex((step) => step.folder === folder);
  if (start >= 0) {
    console.error(['Folders import each other:', ...trail.slice(start).map(({ example }) => example)].join('\n  '));
    process.exitCode = 1;
  } else if (!checked.has(folder)) {
    checked.add(folder);
    for (const [next, example] of imports.get(folder) ?? []) check(next, [...trail, { folder, example }]);
  }
}
for (const folder of imports.keys()) check(folder, []);
