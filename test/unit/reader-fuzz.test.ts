import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { expect, test } from 'vitest';

test('D5: mangled Chrome files are read or refused, with no crash, no hang and bounded memory', async () => {
  const outfile = 'node_modules/.cache/fuzz-readers.js';
  await build({
    entryPoints: ['test/support/fuzz-readers.ts'],
    outfile,
    bundle: true,
    platform: 'node',
    format: 'esm',
    packages: 'external',
  });
  const { stdout } = await promisify(execFile)(process.execPath, ['--max-old-space-size=128', outfile], {
    timeout: 80_000,
  });
  const { whole, read, refused, peakMegabytes } = JSON.parse(stdout);
  expect(whole).toBe(70);
  expect(Math.min(read, refused)).toBeGreaterThan(0);
  expect(peakMegabytes).toBeLessThan(400);
});
