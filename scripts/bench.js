import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { build } from 'esbuild';

// Runs test/bench/<name>.bench.ts, all or those named, each in a process of its own.
const all = readdirSync('test/bench').flatMap((file) => /^(.+)\.bench\.ts$/.exec(file)?.[1] ?? []);
const chosen = process.argv.length > 2 ? process.argv.slice(2) : all;
const unknown = chosen.find((name) => !all.includes(name));
if (unknown) {
  console.error(`There is no benchmark ${unknown}; choose from ${all.join(', ')}.`);
  process.exit(2);
}

for (const name of chosen) {
  const outfile = `node_modules/.cache/bench/${name}.js`;
  await build({
    entryPoints: [`test/bench/${name}.bench.ts`],
    outfile,
    bundle: true,
    platform: 'node',
    format: 'esm',
    packages: 'external',
  });
  console.log(`\n## ${name}`);
  if (spawnSync(process.execPath, [outfile], { stdio: 'inherit' }).status !== 0) process.exitCode = 1;
}
