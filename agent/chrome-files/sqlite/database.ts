import { existsSync, mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import Database from 'better-sqlite3';

/** Opens a copy of one of Chrome's SQLite files. It is opened for writing, so that SQLite can apply its journal. */
export function withDatabaseCopy<T>(path: string, read: (db: Database.Database) => T): T {
  const db = new Database(path, { fileMustExist: true });
  try {
    db.pragma('locking_mode = EXCLUSIVE');
    db.pragma('synchronous = OFF');
    return read(db);
  } finally {
    db.close();
  }
}

export function hasTable(db: Database.Database, name: string): boolean {
  return !!db.prepare('SELECT 1 FROM sqlite_master WHERE name = ?').get(name);
}

/** What Chrome itself would create in a new file. */
export interface DatabaseLayout {
  meta: Record<string, number>;
  tables: string;
}

/** Changes one of a stopped Chrome's SQLite files in one transaction. It creates the file if Chrome has not yet. */
export function modifyDatabase<T>(path: string, layout: DatabaseLayout, change: (db: Database.Database) => T): T {
  if (!existsSync(path)) mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const db = new Database(path);
  try {
    return db.transaction(() => {
      if (!hasTable(db, 'meta')) {
        db.exec(`CREATE TABLE meta (key LONGVARCHAR NOT NULL UNIQUE PRIMARY KEY, value LONGVARCHAR); ${layout.tables}`);
        const insert = db.prepare('INSERT INTO meta VALUES (?, ?)');
        for (const [key, value] of Object.entries(layout.meta)) insert.run(key, String(value));
      }
      return change(db);
    })();
  } finally {
    db.close();
  }
}
