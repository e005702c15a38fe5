import { existsSync, mkdirSync, readFileSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import Database from 'better-sqlite3';
import { registerBuckets } from '../../../agent/chrome-files/buckets/install.ts';
import { readBookmarks, writeBookmarks } from '../../../agent/chrome-files/collections/bookmarks.ts';
import { removeAll } from '../../../agent/util/files.ts';
import { unflushed } from './disk.ts';

const guid = (digit) => `00000000-0000-0000-0000-00000000000${digit}`;
const BOOKMARK_BAR = '0bc5d13f-2cba-5d74-951f-3f233fe6c908';

/** The units of the simulation, each with its host. A unit's whole content is the name of the edit that wrote it. */
export const HOSTS = {
  'data a.test': 'a.test',
  'data localhost': 'localhost',
  [`bookmark ${guid(1)}`]: 'a.test',
  [`bookmark ${guid(2)}`]: 'localhost',
};
export const KEYS = Object.keys(HOSTS);
export const SITE_KEYS = KEYS.filter((key) => key.startsWith('data '));

export const editName = (number) => `edit-${String(number).padStart(6, '0')}`;
export const editIn = (bytes) => /edit-\d{6}/.exec(bytes.toString('latin1'))?.[0] ?? null;

const STORE = new Database(':memory:')
  .exec(`
    PRAGMA page_size = 512;
    CREATE TABLE indexed_db_metadata (name, version);
    CREATE TABLE object_stores (id, name, key_path, auto_increment);
    CREATE TABLE indexes (object_store_id, id, name, key_path, is_unique, multi_entry);
    CREATE TABLE blob_references (blob_row_id, record_row_id);
    CREATE TABLE records (row_id INTEGER PRIMARY KEY, object_store_id, compression_type, key, value);
    INSERT INTO records VALUES (1, 1, 0, x'00', CAST('${editName(0)}' AS BLOB));`)
  .serialize();

let writeTime = 0;

/** Writes Chrome's real file formats, without Chrome. */
export class FakeChrome {
  constructor(folder) {
    this.folder = folder;
    this.profile = join(folder, 'Default');
    this.bucketList = join(this.profile, 'WebStorage/QuotaManager');
  }

  fileOf(key) {
    return join(this.profile, SITE_KEYS.includes(key) ? `IndexedDB/https_${HOSTS[key]}_0/AAAA` : 'Bookmarks');
  }

  /** Like the real one, it drops a store that it cannot read. */
  async start() {
    mkdirSync(this.profile, { recursive: true });
    writeFileSync(join(this.folder, 'Last Version'), '100.0');
    for (const key of SITE_KEYS) if (!this.read(key)) removeAll(this.fileOf(key));
    await this.#listBuckets(SITE_KEYS.filter((key) => this.read(key)));
  }

  /** Null for a unit that is absent or unreadable. */
  read(key) {
    try {
      if (SITE_KEYS.includes(key)) return editIn(readFileSync(this.fileOf(key)));
      return readBookmarks(this.profile).find(({ guid }) => key.endsWith(guid)).title;
    } catch {
      return null;
    }
  }

  /** A null value deletes the unit. */
  async write(key, value) {
    const path = this.fileOf(key);
    if (!SITE_KEYS.includes(key)) {
      const bookmark = { kind: 'bookmark', guid: key.split(' ')[1], parent: BOOKMARK_BAR, position: 0, added: '0' };
      writeBookmarks(
        this.profile,
        new Map([[key, value && { ...bookmark, title: value, url: `https://${HOSTS[key]}/` }]]),
      );
    } else if (value) {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, Buffer.from(STORE.toString('latin1').replace(editName(0), value), 'latin1'));
      unflushed.delete(statSync(path).ino);
      await this.#listBuckets([key]);
    } else removeAll(path);
    this.touch(path);
  }

  /** Gives a file a time that no other write has, as a visit does. */
  touch(path) {
    if (existsSync(path)) utimesSync(path, ++writeTime, writeTime);
  }

  async #listBuckets(keys) {
    const bucket = { name: '_default', expiration: '0', quota: 0, persistent: 0, durability: 0, stores: [] };
    await registerBuckets(
      this.profile,
      keys.map((key) => ({ ...bucket, storageKey: `https://${HOSTS[key]}/` })),
    );
    this.touch(this.bucketList);
  }
}
