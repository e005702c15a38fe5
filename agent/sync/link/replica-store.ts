import Database from 'better-sqlite3';
import { Failure } from '../../util/failure.ts';
import type { StoredSite } from '../replica/sites.ts';
import type { Slot } from '../replica/slots.ts';
import type { Withdrawal } from '../replica/withdrawal.ts';

const FORMAT = 1;

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS holding (id INTEGER PRIMARY KEY CHECK (id = 1), json TEXT NOT NULL);
  CREATE TABLE IF NOT EXISTS sites (site TEXT PRIMARY KEY, json TEXT NOT NULL);
  CREATE TABLE IF NOT EXISTS slots (site TEXT NOT NULL, key TEXT NOT NULL, json TEXT NOT NULL, PRIMARY KEY (site, key));
  PRAGMA user_version = ${FORMAT};
`;

export interface HeldProfile {
  id: string;
  name: string;
  readOnly: boolean;
  renew?: boolean;
  /** The hosts that were excluded when the server last said, and what of them Chrome must still give up. */
  neverSync?: string[];
  withdrawal?: Withdrawal;
}

/** Chrome nearly always holds what the server does, which is then stored once. */
type StoredSlot = Omit<Slot, 'chrome'> & { chrome?: Slot['chrome'] };

/** A replica on disk. A commit survives the agent's death; it is not synced to the device, as Chrome's own are not. */
export class ReplicaStore {
  private readonly database: Database.Database;
  readonly save: (alterations: readonly StoredSite[]) => void;

  constructor(path: string) {
    const database = new Database(path);
    this.database = database;
    if (Number(database.pragma('user_version', { simple: true })) > FORMAT) {
      throw new Failure('This orb was last run by a newer amp-profile; upgrade it.');
    }
    database.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1000; ${SCHEMA}`);

    const putSite = database.prepare('REPLACE INTO sites VALUES (?, ?)');
    const putSlot = database.prepare('REPLACE INTO slots VALUES (?, ?, ?)');
    const deleteSlot = database.prepare('DELETE FROM slots WHERE site = ? AND key = ?');
    this.save = database.transaction((alterations: readonly StoredSite[]) => {
      for (const { site, header, slots } of alterations) {
        putSite.run(site, JSON.stringify(header));
        for (const [key, slot] of slots) {
          // JSON keeps a key's unpaired surrogates, which SQLite's UTF-8 would not.
          if (!slot) deleteSlot.run(site, JSON.stringify(key));
          else
            putSlot.run(
              site,
              JSON.stringify(key),
              JSON.stringify(slot.chrome === slot.server?.item ? { ...slot, chrome: undefined } : slot),
            );
        }
      }
    });
  }

  /** Undefined until the first whole copy of the profile has been stored. */
  get profile(): HeldProfile | undefined {
    const json = this.database.prepare<[], string>('SELECT json FROM holding').pluck().get();
    return json === undefined ? undefined : JSON.parse(json);
  }

  set profile(profile: HeldProfile) {
    this.database.prepare('REPLACE INTO holding VALUES (1, ?)').run(JSON.stringify(profile));
  }

  get pending(): number {
    return (
      this.database.prepare<[], number>("SELECT total(json_array_length(json, '$.queue')) FROM sites").pluck().get() ??
      0
    );
  }

  load(): StoredSite[] {
    const sites = new Map<string, StoredSite>();
    for (const { site, json } of this.database
      .prepare<[], { site: string; json: string }>('SELECT * FROM sites')
      .iterate()) {
      sites.set(site, { site, header: JSON.parse(json), slots: [] });
    }
    for (const row of this.database
      .prepare<[], { site: string; key: string; json: string }>('SELECT * FROM slots')
      .iterate()) {
      const slot: StoredSlot = JSON.parse(row.json);
      const chrome = slot.chrome === undefined ? (slot.server?.item ?? null) : slot.chrome;
      sites.get(row.site)?.slots.push([JSON.parse(row.key), { ...slot, chrome }]);
    }
    return [...sites.values()];
  }

  close(): void {
    this.database.close();
  }
}
