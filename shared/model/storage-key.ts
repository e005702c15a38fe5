import { hostOfUrl, siteOfUrl } from './site.ts';

/** A parsed storage key: a frame's origin and, if its storage is partitioned, the pages that embed it. */
export interface StoragePlace {
  origin: string;
  /** The top-level site, with its scheme, when the origin is framed by another site. */
  topLevelSite?: string;
  /** The top-level site is the origin's own, but another site's frame lies between them. */
  crossSiteAncestor?: true;
}

const STORAGE_KEY = /^(https?:\/\/[^/^]+)\/(?:\^0(https?:\/\/[^/^]+)|(\^31))?$/;

/**
 * Reads Chrome's spelling of a storage key: `https://a.test/`, `https://a.test/^0https://b.test` or `https://a.test/^31`.
 * Any other key belongs to an extension, a file or an opaque partition, which have no meaning in another Chrome.
 */
export function parseStorageKey(storageKey: string): StoragePlace | undefined {
  const [, origin, topLevelSite, crossSite] = STORAGE_KEY.exec(storageKey) ?? [];
  if (!origin || !hostOfUrl(origin) || new URL(origin).origin !== origin) return undefined;
  if (topLevelSite) return hostOfUrl(topLevelSite) ? { origin, topLevelSite } : undefined;
  return crossSite ? { origin, crossSiteAncestor: true } : { origin };
}

/** Partitioned storage belongs to its top-level site. */
export function siteOfStorageKey(storageKey: string): string | undefined {
  const place = parseStorageKey(storageKey);
  return place && siteOfUrl(place.topLevelSite ?? place.origin);
}
