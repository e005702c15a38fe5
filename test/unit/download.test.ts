import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { FileImage } from '../../agent/chrome-files/sqlite/file-image.ts';
import { hashBlocks } from '../../agent/saves/transfer/blocks.ts';
import { splitChunks } from '../../agent/saves/transfer/chunk.ts';
import { download, StagedSite } from '../../agent/saves/transfer/download.ts';
import { upload } from '../../agent/saves/transfer/upload.ts';
import { scratchFolder } from '../support/tools.ts';
import { siteData } from '../support/units.ts';

const twice = randomBytes(2 ** 17);
const CONTENTS = [
  Buffer.alloc(0),
  randomBytes(1),
  Buffer.from(randomBytes(9).toString('hex').repeat(100_000)),
  Buffer.concat([twice, randomBytes(3 * 2 ** 20), twice, randomBytes(77)]),
  ...Array.from({ length: 40 }, (_, n) => randomBytes(30_000 + n)),
];

/** The manifest and the chunks of a site with these files. */
async function uploaded() {
  const [folder, draft, images, chunks] = [scratchFolder(), siteData('a.test'), new Map(), new Map()];
  draft.buckets[0].stores[0].files = CONTENTS.map((bytes, n) => {
    const image = new FileImage(join(folder, String(n)), bytes.length);
    writeFileSync(image.path, bytes);
    const file = { path: `FileSystem/${n}`, size: bytes.length, hashes: hashBlocks(image, draft.hashKey), runs: [] };
    images.set(file, image);
    return file;
  });
  const api = { hasChunk: async () => false, putChunk: async (id, bytes) => chunks.set(id, Buffer.from(bytes)) };
  return { data: await upload(api, draft, { images }, () => {}), chunks };
}

const lengthOf = ({ length }) => Buffer.from(Uint32Array.of(length).buffer).swap32();

async function assemble({ data, chunks }, spoil = (bytes) => bytes, own = new Map()) {
  const staged = new StagedSite(data, scratchFolder(), () => {});
  const getChunks = async (wanted, onChunk) => {
    const body = Buffer.concat(
      wanted.map(({ id }) => spoil(chunks.get(id))).flatMap((bytes) => [lengthOf(bytes), bytes]),
    );
    // The network splits a body anywhere, also inside a length.
    const parts = [body.subarray(0, 3)];
    for (let at = 3; at < body.length; at += 50_001) parts.push(body.subarray(at, at + 50_001));
    for await (const packed of splitChunks(parts)) await onChunk(wanted.shift(), packed);
  };
  staged.copyFromLocal(own);
  await download({ getChunks }, [staged]);
  return staged;
}

function expectContents({ paths, failure }) {
  expect(failure).toBeUndefined();
  expect([...paths.values()].map((path, n) => readFileSync(path).equals(CONTENTS[n]))).toEqual(
    CONTENTS.map(() => true),
  );
}

test('S2 empty, small, repetitive and large files come back as they were', async () => {
  expectContents(await assemble(await uploaded()));
});

test.each([
  ['are the same', 0, (bytes) => bytes],
  ['have one other byte', 1, (bytes) => Buffer.from(bytes).fill(bytes[2 ** 20] ^ 1, 2 ** 20, 2 ** 20 + 1)],
  ['are shorter', 1, (bytes) => bytes.subarray(0, -77)],
  ['are longer', 0, (bytes) => Buffer.concat([bytes, twice])],
  ['cannot be read', 2, () => undefined],
])('S6 where its own files %s, an orb fetches %i chunks and ends with the saved ones', async (_, expected, alter) => {
  const [saved, folder] = [await uploaded(), scratchFolder()];
  const own = saved.data.buckets[0].stores[0].files.map((file, n) => {
    const bytes = file.size > 3e6 ? alter(CONTENTS[n]) : CONTENTS[n];
    if (bytes) writeFileSync(join(folder, String(n)), bytes);
    return [file, new FileImage(join(folder, String(n)), file.size)];
  });
  const fetched = vi.fn((bytes) => bytes);
  expectContents(await assemble(saved, fetched, new Map(own)));
  expect(fetched).toHaveBeenCalledTimes(expected);
});

test.each([
  ['has one other byte', (bytes) => bytes.fill(bytes.at(-9) ^ 1, bytes.length - 9, bytes.length - 8)],
  ['is cut short', (bytes) => bytes.subarray(0, -1)],
  ['is empty', () => Buffer.alloc(0)],
  ['is noise', (bytes) => randomBytes(bytes.length)],
])('an orb does not take a chunk that %s, and frees the disk of that site', async (_, spoil) => {
  const { failure, paths } = await assemble(await uploaded(), spoil);
  expect(failure).toBeInstanceOf(Error);
  expect([...paths.values()].filter(existsSync)).toEqual([]);
});

test('an orb does not take a path that leaves the folder', () => {
  const data = siteData('a.test', { path: 'IndexedDB/../../../escaped' });
  expect(() => new StagedSite(data, scratchFolder(), () => {})).toThrow(/outside its folder/);
});
