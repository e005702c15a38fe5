import { fingerprint } from '../model/fingerprint.ts';
import type { NeverSync } from '../model/never-sync.ts';
import { hostOfUrl, siteOfHost, siteOfUrl } from '../model/site.ts';
import { siteOfStorageKey } from '../model/storage-key.ts';
import {
  BLOCK_BYTES,
  BLOCK_HASH_LENGTH,
  type Bucket,
  DEFAULT_BUCKET,
  isBucketPath,
  MAX_SAVED_SITE_FILES,
  type SavedFile,
  type SiteData,
  type UnitContent,
} from '../protocol/saves.ts';

export const dataKey = (site: string) => `data ${site}`;
export const permissionsKey = (site: string) => `permissions ${site}`;

export function unitKey(content: UnitContent): string {
  if (content.kind === 'data') return dataKey(content.site);
  if (content.kind === 'permissions') return permissionsKey(content.site);
  if (content.kind === 'password') return `password ${siteOfUrl(content.realm)} ${fingerprintOfLogin(content)}`;
  return `bookmark ${content.guid}`;
}

const fingerprintOfLogin = ({ realm, username }: { realm: string; username: string }) =>
  fingerprint(JSON.stringify([realm, username]));

/** Parses a unit's key into its kind and, except for a bookmark, its site. */
export function describeKey(key: string): { kind: string; site: string | undefined } {
  const [kind = '', site] = key.split(' ');
  return { kind, site: kind === 'bookmark' ? undefined : site };
}

/** A fingerprint that ignores details which a user would not notice, such as a bookmark's date. Empty for null. */
export function fingerprintOfContent(content: UnitContent | null): string {
  return content ? fingerprint(JSON.stringify(comparableContent(content))) : '';
}

function comparableContent(content: UnitContent): unknown {
  if (content.kind === 'password') return [content.password, content.note];
  if (content.kind === 'bookmark') return [content.parent, content.title, content.url];
  if (content.kind === 'permissions')
    return content.rules.map((r) => JSON.stringify([r.type, r.patterns, r.setting])).sort();
  const lines = content.buckets.flatMap(({ storageKey, name, expiration, stores }) => [
    ...(name === DEFAULT_BUCKET ? [] : [`${storageKey} ${name} ${expiration}`]),
    ...stores.map((store) => `${storageKey} ${name} ${store.name} ${store.print}`),
  ]);
  return lines.sort();
}

export const isSameBucket = (a: Bucket, b: Bucket) => a.storageKey === b.storageKey && a.name === b.name;

export function filesOf(data: SiteData): SavedFile[] {
  return data.buckets.flatMap(({ stores }) => stores.flatMap(({ files }) => files));
}

export const totalSize = (files: readonly { size: number }[]) => files.reduce((sum, { size }) => sum + size, 0);

export function sizeOfContent(content: UnitContent | null): number {
  if (!content) return 0;
  return content.kind === 'data' ? totalSize(filesOf(content)) : JSON.stringify(content).length;
}

export function chunksOf(content: UnitContent | null): string[] {
  return content?.kind === 'data' ? content.chunks.map(({ id }) => id) : [];
}

/** Returns each run of a file's bytes, with its position in the file and its offset in a chunk. */
export function runsOf({ runs }: SavedFile, { chunks }: SiteData) {
  let end = 0;
  return runs.map(([index, offset, length]) => {
    end += length;
    return { chunk: chunks[index], offset, length, position: end - length };
  });
}

/** The hash of the block that starts at this position. */
export function hashAt({ hashes }: SavedFile, position: number): string {
  const at = (position / BLOCK_BYTES) * BLOCK_HASH_LENGTH;
  return hashes.slice(at, at + BLOCK_HASH_LENGTH);
}

/** Whether a manifest stays within its site and its folders, and accounts for every byte. Both sides check this. */
export function isValidManifest(data: SiteData): boolean {
  const isWhole = ({ size, hashes, runs }: SavedFile) =>
    hashes.length === Math.ceil(size / BLOCK_BYTES) * BLOCK_HASH_LENGTH &&
    runs.reduce((sum, [, , length]) => sum + length, 0) === size &&
    runs.every(([, , length], index) => length % BLOCK_BYTES === 0 || index === runs.length - 1) &&
    runs.every(([chunk, offset, length]) => offset + length <= (data.chunks[chunk]?.unpackedSize ?? -1));
  const files = filesOf(data);
  return (
    files.length <= MAX_SAVED_SITE_FILES &&
    data.buckets.every(({ storageKey }) => siteOfStorageKey(storageKey) === data.site) &&
    files.every((file) => isBucketPath(file.path) && isWhole(file))
  );
}

/** The hosts in a pair of Chrome's address patterns. Wildcards alone, or another scheme, give none. */
function hostsOfPatterns(patterns: string): string[] {
  const hosts = patterns
    .split(',')
    .map(
      (pattern) => /^(?:(?:https?|\*):\/\/)?(?:\[\*\.\])?([\w.-]+|\[[\da-f:]+\])(?::(?:\d+|\*))?$/.exec(pattern)?.[1],
    );
  // Chrome stores "allow third-party cookies on this site" with `*` as the first pattern.
  return hosts[0] || patterns.startsWith('*,') ? hosts.filter((host) => host !== undefined) : [];
}

/** A permission for an embedded frame belongs to the top-level site. */
export function siteOfPatterns(patterns: string): string | undefined {
  const host = hostsOfPatterns(patterns).at(-1);
  return host && siteOfHost(host);
}

/** Returns the unit without the data of never-sync hosts (X3), or null if nothing is left. */
export function syncablePart(content: UnitContent | null, neverSync: NeverSync): UnitContent | null {
  switch (content?.kind) {
    case undefined:
      return null;
    case 'password':
      return neverSync.excludesUrl(content.realm) || neverSync.excludesUrl(content.url) ? null : content;
    case 'bookmark':
      return content.url && hostOfUrl(content.url) && neverSync.excludesUrl(content.url) ? null : content;
    case 'permissions': {
      const rules = content.rules.filter(
        ({ patterns }) =>
          siteOfPatterns(patterns) === content.site &&
          !hostsOfPatterns(patterns).some((h) => neverSync.excludesHost(h)),
      );
      return rules.length > 0 ? { ...content, rules } : null;
    }
    case 'data': {
      const buckets = content.buckets.filter(({ storageKey }) => !neverSync.excludesStorageKey(storageKey));
      return buckets.length > 0 ? { ...content, buckets } : null;
    }
  }
}
