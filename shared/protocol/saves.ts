import * as z from 'zod';

/** Raise this with every change to a schema below, or to how a chunk is packed. */
export const SAVE_FORMAT = 1;

export const MAX_SAVED_SITE_BYTES = 4 * 2 ** 30;
export const MAX_SAVED_PROFILE_BYTES = 16 * 2 ** 30;
export const MAX_SAVED_SITE_FILES = 100_000;
export const MAX_UNITS = 200_000;
export const MAX_MANIFEST_BYTES = 64 * 2 ** 20;

/** Files are compared in blocks. New blocks travel packed in chunks, each compressed and named by its SHA-256. */
export const BLOCK_BYTES = 64 * 2 ** 10;
export const BLOCK_HASH_LENGTH = 22;
export const CHUNK_BYTES = 2 * 2 ** 20;
/** A chunk has one extra byte that names its compression. */
export const MAX_CHUNK_BYTES = CHUNK_BYTES + 1;

const Site = z.string().min(1).max(255);
const Text = z.string().max(2 ** 16);
const Count = z.int().min(0);
const Hash = z.string().max(64);
/** Chrome's microseconds since 1601, which exceed a double. */
const ChromeTime = z.string().regex(/^\d{1,18}$/);

export const ChunkId = z.string().regex(/^[0-9a-f]{64}$/);

export const MAX_CHUNKS_PER_DOWNLOAD = 256;
/** The response has these chunks in order, each after a 4-byte length. A damaged or missing chunk has length 0. */
export const ChunkDownload = z.object({ ids: z.array(ChunkId).max(MAX_CHUNKS_PER_DOWNLOAD) });
export const CHUNK_LENGTH_BYTES = 4;

/** A path relative to its bucket. No segment starts with a dot, which prevents path traversal. */
const BUCKET_PATH = /^(?:IndexedDB|FileSystem)(?:\/[\w-][\w.-]{0,127}){1,6}$/;
export const isBucketPath = (path: string) => BUCKET_PATH.test(path);

export const SavedFile = z.object({
  path: z.string().max(1024),
  size: Count,
  /** The hashes of its blocks, one after the other. */
  hashes: z.string(),
  /** The file's bytes in order, as runs of [chunk index, offset in the unpacked chunk, length]. */
  runs: z.array(z.tuple([Count, Count, Count])),
});
export type SavedFile = z.infer<typeof SavedFile>;

/** IndexedDB has two back ends. `files` is an origin-private file system. */
export const StoreFormat = z.enum(['sqlite', 'leveldb', 'files']);
export type StoreFormat = z.infer<typeof StoreFormat>;

/** A cached hash of the records on some of a database's pages. It stays valid while these blocks are unchanged. */
const StorePart = z.object({ id: Hash, sum: Hash, blocks: z.array(Count) });
export type StorePart = z.infer<typeof StorePart>;

export const SavedStore = z.object({
  name: z.string().max(255),
  format: StoreFormat,
  /** A fingerprint of the store's current records. It does not change when a visit only rewrites the files. */
  print: Hash,
  parts: z.array(StorePart).optional(),
  files: z.array(SavedFile),
});
export type SavedStore = z.infer<typeof SavedStore>;

export const DEFAULT_BUCKET = '_default';

export const Bucket = z.object({
  storageKey: z.string().max(1024),
  name: z.string().max(255),
  expiration: ChromeTime,
  quota: z.number(),
  persistent: Count,
  durability: Count,
});
export type Bucket = z.infer<typeof Bucket>;

export const SiteData = z.object({
  kind: z.literal('data'),
  site: Site,
  /** The major version of the Chrome that wrote it. */
  chrome: Count,
  /** The key with which its blocks are hashed. */
  hashKey: z.base64url().length(22),
  chunks: z.array(z.object({ id: ChunkId, unpackedSize: Count.max(CHUNK_BYTES) })),
  buckets: z.array(Bucket.extend({ stores: z.array(SavedStore) })),
});
export type SiteData = z.infer<typeof SiteData>;

export const Permissions = z.object({
  kind: z.literal('permissions'),
  site: Site,
  /** `patterns` is Chrome's pair of address patterns, such as `https://a.test:443,*`. */
  rules: z.array(z.object({ type: z.string().max(64), patterns: z.string().max(1024), setting: z.json() })).max(2000),
});
export type Permissions = z.infer<typeof Permissions>;

export const Password = z.object({
  kind: z.literal('password'),
  /** An origin and a slash; for HTTP authentication, then the realm's name. */
  realm: Text,
  username: Text,
  password: Text,
  note: Text,
  url: Text,
  /** Chrome's numbering: 0 is a form, 1 basic authentication. */
  scheme: Count,
  form: z.object({ action: Text, usernameField: Text, passwordField: Text }).optional(),
});
export type Password = z.infer<typeof Password>;

export const Bookmark = z.object({
  kind: z.literal('bookmark'),
  guid: z.guid(),
  parent: z.guid(),
  position: Count,
  title: Text,
  /** A folder has none. */
  url: z.optional(z.string().max(2 ** 21)),
  added: ChromeTime,
});
export type Bookmark = z.infer<typeof Bookmark>;

export const UnitContent = z.discriminatedUnion('kind', [SiteData, Permissions, Password, Bookmark]);
export type UnitContent = z.infer<typeof UnitContent>;

const Key = z.string().max(2 ** 18);
/** A random version. Empty for a unit that the profile never had. */
const Version = z.string().max(64);

/** The smallest thing that a save replaces. A deleted unit keeps a version with no content, so an older save loses. */
export const Unit = z.object({ key: Key, version: Version.min(1), content: UnitContent.nullable() });
export type Unit = z.infer<typeof Unit>;

/** `revision` changes with every save, and is empty until the first. */
export const SaveHead = z.object({ format: z.int(), revision: Version });
export const SavedUnits = SaveHead.extend({ units: z.array(Unit) });
export type SavedUnits = z.infer<typeof SavedUnits>;

/** The versions that a change may replace: the one that the orb had, and any that it sent without getting a reply. */
const Bases = z.array(Version).max(100);

export const UnitChange = Unit.extend({ bases: Bases });
export type UnitChange = z.infer<typeof UnitChange>;

export const SaveIntent = z.object({ key: Key, bases: Bases, size: Count });
export type SaveIntent = z.infer<typeof SaveIntent>;
export const SaveCheck = z.object({ intents: z.array(SaveIntent).max(MAX_UNITS) });

export const SaveCommit = z.object({
  format: z.literal(SAVE_FORMAT),
  changes: z.array(UnitChange).max(MAX_UNITS),
  /** The keys for which the check answered `lost`, for the activity log. */
  lost: z.array(Key).max(MAX_UNITS),
});
export type SaveCommit = z.infer<typeof SaveCommit>;

export const SaveVerdict = z.enum(['accepted', 'lost', 'too_large', 'invalid', 'incomplete']);
export type SaveVerdict = z.infer<typeof SaveVerdict>;

/** Answers come in the order of the request. */
export const CheckReply = z.object({ verdicts: z.array(SaveVerdict) });
export const SaveOutcome = z.object({ verdict: SaveVerdict, version: Version });
export type SaveOutcome = z.infer<typeof SaveOutcome>;
export const CommitReply = z.object({ outcomes: z.array(SaveOutcome), previous: Version, revision: Version });
export type CommitReply = z.infer<typeof CommitReply>;
