import Database from 'better-sqlite3';
import { Failure } from '../../util/failure.ts';
import type { HostRemoval } from '../replica/host-removal.ts';
import type { KeyState } from '../replica/site/key-states.ts';
import type { StoredSite } from '../replica/site/sites.ts';

const FORMAT = 1;

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS holding (id INTEGER PRIMARY KEY CHECK (id = 1), json TEXT NOT NULL);
  CREATE TABLE IF NOT EXISTS sites (site TEXT PRIMARY KEY, json TEXT NOT NULL);
  CREATE TABLE IF NOT EXISTS slots (site TEXT NOT NULL, key TEXT NOT NULL, json TEXT NOT NULL, PRIMARY KEY (site, key));
  PRAGMA user_version = ${FORMAT};
`;

export interface StoredProfile {
  id: string;
  name: string;
  readOnly: boolean;
  renew?: boolean;
  /** The excluded hosts as last received, and their data that has yet to be removed from Chrome. */
  neverSync?: string[];
  withdrawal?: HostRemoval;
}

/** `chrome` is left out when it equals the server's value, as it nearly always does. `kept` is `localOnly`. */
type StoredKeyState = Omit<KeyState, 'chrome' | 'localOnly'> & {
  chrome?: KeyState['chrome'];
  kept?: KeyState['localOnly'];
};

function encodeKeyState({ chrome, localOnly, ...rest }: KeyState): string {
  const stored: StoredKeyState = {
    ...rest,
    chrome: chrome === rest.server?.item ? undefined : chrome,
    kept: localOnly,
  };
  return JSON.stringify(stored);
}

function decodeKeyState(json: string): KeyState {
  const { chrome, kept, ...rest }: StoredKeyState = JSON.parse(json);
  return { ...rest, chrome: chrome === undefined ? (rest.server?.item ?? null) : chrome, localOnly: kept };
}

/** A replica on disk. A commit survives the agent's death; it is not synced to the device, as Chrome's own are not. */
export class ReplicaStore {
  private readonly database: Database.Database;
  readonly save: (changedSites: readonly StoredSite[]) => void;

  constructor(path: string) {
    const database = new Database(path);
    this.database = database;
    if (Number(database.pragma('user_version', { simple: true })) > FORMAT) {
      throw new Failure('This orb was last run by a newer amp-profile; upgrade it.');
    }
    database.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1000; ${SCHEMA}`);

    const putSite = database.prepare('REPLACE INTO sites VALUES (?, ?)');
    const putKey = database.prepare('REPLACE INTO slots VALUES (?, ?, ?)');
    const deleteKey = database.prepare('DELETE FROM slots WHERE site = ? AND key = ?');
    this.save = database.transaction((changedSites: readonly StoredSite[]) => {
      for (const { site, header, keyStates } of changedSites) {
        putSite.run(site, JSON.stringify(header));
        for (const [key, keyState] of keyStates) {
          // JSON keeps a key's unpaired surrogates, which SQLite's UTF-8 would not.
          if (!keyState) deleteKey.run(site, JSON.stringify(key));
          else putKey.run(site, JSON.stringify(key), encodeKeyState(keyState));
        }
      }
    });
  }

  /** Undefined until the first whole copy of the profile has been stored. */
  get profile(): StoredProfile | undefined {
    const json = this.database.prepare<[], string>('SELECT json FROM holding').pluck().get();
    return json === undefined ? undefined : JSON.parse(json);
  }

  set profile(profile: StoredProfile) {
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
      sites.set(site, { site, header: JSON.parse(json), keyStates: [] });
    }
    for (const row of this.database
      .prepare<[], { site: string; key: string; json: string }>('SELECT * FROM slots')
      .iterate()) {
      sites.get(row.site)?.keyStates.push([JSON.parse(row.key), decodeKeyState(row.json)]);
    }
    return [...sites.values()];
  }

  close(): void {
    this.database.close();
  }
}
