import { rm } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const common = { absWorkingDir: fileURLToPath(new URL('..', import.meta.url)), bundle: true, logLevel: 'warning' };

/** Chunks lie beside the entry points, so that any module finds the built assets from `import.meta.url`. */
const forNode = { ...common, platform: 'node', target: 'node20', format: 'esm', splitting: true, outdir: 'dist' };

await rm(new URL('../dist', import.meta.url), { recursive: true, force: true });
await Promise.all([
  build({
    ...forNode,
    entryPoints: { 'amp-profile-server': 'server/cli/main.ts' },
    chunkNames: 'server-[name]-[hash]',
    packages: 'external',
  }),
]);
