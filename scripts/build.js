import { execFile } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';

const common = { absWorkingDir: fileURLToPath(new URL('..', import.meta.url)), bundle: true, logLevel: 'warning' };

/** Chunks lie beside the entry points, so that any module finds the built assets from `import.meta.url`. */
const forNode = { ...common, platform: 'node', target: 'node26', format: 'esm', splitting: true, outdir: 'dist' };

/** Libraries are bundled into the commands, which start several times faster for it. */
const forCommands = {
  ...forNode,
  external: ['better-sqlite3', 'classic-level', 'snappy'],
  minifyWhitespace: true,
  banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
};

/** What every command needs is one file, which loads faster than chunks. What commands import on demand is built apart. */
async function buildAgent() {
  const onDemand = {};
  const setAside = ({ kind, path, resolveDir }) => {
    if (kind !== 'dynamic-import' || path.startsWith('node:')) return undefined;
    const source = path.startsWith('.') ? `./${relative(common.absWorkingDir, join(resolveDir, path))}` : path;
    const name = `on-demand${source.replace(/\.ts$/, '').replace(/^\W*|\W+/g, '-')}`;
    onDemand[name] = source;
    return { path: `./${name}.js`, external: true };
  };
  const plugins = [{ name: 'on-demand', setup: (bundler) => bundler.onResolve({ filter: /./ }, setAside) }];
  await build({ ...forCommands, entryPoints: { 'amp-profile': 'agent/cli/main.ts' }, splitting: false, plugins });
  await build({ ...forCommands, entryPoints: onDemand, chunkNames: 'agent-[name]-[hash]' });
}

await rm(new URL('../dist', import.meta.url), { recursive: true, force: true });
await Promise.all([
  buildAgent(),
  // One file, which loads faster than chunks.
  build({
    ...forCommands,
    entryPoints: { 'save-worker': 'agent/saves/worker/main.ts' },
    splitting: false,
  }),
  build({
    ...forCommands,
    entryPoints: { 'amp-profile-server': 'server/cli/main.ts', local: 'scripts/local/main.ts' },
    chunkNames: 'server-[name]-[hash]',
    external: ['better-sqlite3', 'pg', '@aws-sdk/client-s3'],
  }),
  build({ ...forNode, entryPoints: { client: 'shared/client/index.ts' }, splitting: false, packages: 'external' }),
  promisify(execFile)('node_modules/.bin/tsc', ['-p', 'tsconfig.client.json', '--noCheck'], {
    cwd: common.absWorkingDir,
  }),
  build({
    ...common,
    entryPoints: ['main.tsx', 'index.html', 'icon.svg'].map((file) => `server/web/${file}`),
    loader: { '.html': 'copy', '.svg': 'copy' },
    outdir: 'dist/web',
    format: 'esm',
    target: 'es2022',
    minify: true,
  }),
]);
