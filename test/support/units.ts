import { randomUUID } from 'node:crypto';

export const password = (secret, origin = 'https://a.test') => ({
  kind: 'password',
  realm: `${origin}/`,
  url: `${origin}/login`,
  username: 'ada',
  password: secret,
  note: '',
  scheme: 0,
});

/** One whose address has this many characters. */
export const bookmark = (length) => ({
  kind: 'bookmark',
  guid: randomUUID(),
  parent: randomUUID(),
  position: 0,
  title: 'A page',
  url: 'https://a.test/'.padEnd(length, 'x'),
  added: '0',
});

/** A site with one file of one block. */
export function siteData(site, { size = 10, path = 'FileSystem/t/00/1', chunk = 'a'.repeat(64) } = {}) {
  const stores = [
    {
      name: 'FileSystem',
      format: 'files',
      print: 'p',
      files: [{ path, size, hashes: 'A'.repeat(22), runs: [[0, 0, size]] }],
    },
  ];
  const bucket = {
    storageKey: `https://${site}/`,
    name: '_default',
    expiration: '0',
    quota: 0,
    persistent: 0,
    durability: 0,
  };
  return {
    kind: 'data',
    site,
    chrome: 1,
    hashKey: 'A'.repeat(22),
    chunks: [{ id: chunk, unpackedSize: size }],
    buckets: [{ ...bucket, stores }],
  };
}
