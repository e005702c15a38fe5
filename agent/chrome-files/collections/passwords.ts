import { createCipheriv, createDecipheriv, pbkdf2Sync } from 'node:crypto';
import { join } from 'node:path';
import type Database from 'better-sqlite3';
import * as z from 'zod';
import { unitKey } from '../../../shared/merge/units.ts';
import type { Password } from '../../../shared/protocol/saves.ts';
import { chromeTimeNow } from '../chrome-time.ts';
import { Copies } from '../snapshot/copies.ts';
import { databaseFiles } from '../snapshot/listing.ts';
import type { Pause } from '../snapshot/pause.ts';
import { snapshot } from '../snapshot/snapshot.ts';
import { type DatabaseLayout, hasTable, modifyDatabase, withDatabaseCopy } from '../sqlite/database.ts';

const LOGIN_DATA = 'Login Data';

/** With `--password-store=basic`, every Chrome uses this publicly known key. It hides nothing. */
const CIPHER = ['aes-128-cbc', pbkdf2Sync('peanuts', 'saltysalt', 1, 16, 'sha1'), Buffer.alloc(16, ' ')] as const;
const CIPHER_TAG = Buffer.from('v10');

function encrypt(text: string): Buffer {
  const cipher = createCipheriv(...CIPHER);
  return Buffer.concat([CIPHER_TAG, cipher.update(text), cipher.final()]);
}

function decrypt(bytes: Buffer | null): string {
  if (!bytes?.length) return '';
  if (!bytes.subarray(0, 3).equals(CIPHER_TAG)) throw new Error('Chrome encrypted a password with a keyring');
  const cipher = createDecipheriv(...CIPHER);
  return Buffer.concat([cipher.update(bytes.subarray(3)), cipher.final()]).toString();
}

const LAYOUT: DatabaseLayout = {
  meta: { version: 43, last_compatible_version: 40 },
  tables: `
    CREATE TABLE logins (
      origin_url VARCHAR NOT NULL, action_url VARCHAR, username_element VARCHAR, username_value VARCHAR,
      password_element VARCHAR, password_value BLOB, submit_element VARCHAR, signon_realm VARCHAR NOT NULL,
      date_created INTEGER NOT NULL, blacklisted_by_user INTEGER NOT NULL, scheme INTEGER NOT NULL,
      password_type INTEGER, times_used INTEGER, form_data BLOB, display_name VARCHAR, icon_url VARCHAR,
      federation_url VARCHAR, skip_zero_click INTEGER, generation_upload_status INTEGER, possible_username_pairs BLOB,
      id INTEGER PRIMARY KEY AUTOINCREMENT, date_last_used INTEGER NOT NULL DEFAULT 0, moving_blocked_for BLOB,
      date_password_modified INTEGER NOT NULL DEFAULT 0, sender_email VARCHAR, sender_name VARCHAR,
      date_received INTEGER, sharing_notification_displayed INTEGER NOT NULL DEFAULT 0, keychain_identifier BLOB,
      sender_profile_image_url VARCHAR, date_last_filled INTEGER NOT NULL DEFAULT 0,
      actor_login_approved INTEGER NOT NULL DEFAULT 0,
      UNIQUE (origin_url, username_element, username_value, password_element, signon_realm));
    CREATE INDEX logins_signon ON logins (signon_realm);
    CREATE TABLE password_notes (
      id INTEGER PRIMARY KEY AUTOINCREMENT,
      parent_id INTEGER NOT NULL REFERENCES logins ON UPDATE CASCADE ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
      key VARCHAR NOT NULL, value BLOB, date_created INTEGER NOT NULL, confidential INTEGER, UNIQUE (parent_id, key));`,
};

const Text = z
  .string()
  .nullable()
  .transform((text) => text ?? '');
const Secret = z.instanceof(Buffer).nullable();
const Row = z.object({
  id: z.int(),
  realm: Text,
  username: Text,
  url: Text,
  scheme: z.int(),
  action: Text,
  usernameField: Text,
  passwordField: Text,
  password: Secret,
  note: Secret,
});

/** Oldest first. "Never save" marks and federated sign-ins hold no password, and stay in their orb. */
function rowsOf(db: Database.Database) {
  const rows = db.prepare(`
    SELECT logins.id, signon_realm AS realm, username_value AS username, origin_url AS url, scheme, action_url AS action,
      username_element AS usernameField, password_element AS passwordField, password_value AS password,
      CAST(notes.value AS BLOB) AS note
    FROM logins LEFT JOIN password_notes notes ON notes.parent_id = logins.id AND notes.key = ''
    WHERE NOT blacklisted_by_user AND coalesce(federation_url, '') = '' ORDER BY date_password_modified`);
  return Row.array().parse(rows.all());
}

/** Undefined if this file never held a password, so that a file which Chrome has recreated is not taken for a deletion. */
export function readPasswords(profile: string, scratch: string, pause: Pause): Password[] | undefined {
  if (!snapshot(() => databaseFiles(profile, LOGIN_DATA), new Copies(scratch), pause).has(LOGIN_DATA)) return undefined;
  return withDatabaseCopy(join(scratch, LOGIN_DATA), (db) => {
    if (!hasTable(db, 'logins') || !db.prepare("SELECT 1 FROM sqlite_sequence WHERE name = 'logins'").get())
      return undefined;
    return rowsOf(db).map(({ realm, username, url, scheme, action, usernameField, passwordField, password, note }) => ({
      kind: 'password',
      ...{ realm, username, url, scheme, password: decrypt(password), note: decrypt(note) },
      form: { action, usernameField, passwordField },
    }));
  });
}

/** Replaces or deletes passwords, by unit key, in a stopped Chrome. */
export function writePasswords(profile: string, changes: ReadonlyMap<string, Password | null>): void {
  modifyDatabase(join(profile, LOGIN_DATA), LAYOUT, (db) => {
    const remove = db.prepare('DELETE FROM logins WHERE id = ?');
    for (const row of rowsOf(db)) {
      if (changes.has(unitKey({ ...row, kind: 'password', password: '', note: '' }))) remove.run(row.id);
    }
    const insert = db.prepare(`
      INSERT OR REPLACE INTO logins (signon_realm, username_value, password_value, origin_url, scheme, action_url,
        username_element, password_element, date_created, date_password_modified, blacklisted_by_user, password_type,
        times_used, submit_element, display_name, icon_url, federation_url, skip_zero_click, generation_upload_status)
      VALUES (:realm, :username, :password, :url, :scheme, :action, :usernameField, :passwordField, :now, :now,
        0, 0, 0, '', '', '', '', 0, 0)`);
    const annotate = db.prepare("INSERT INTO password_notes VALUES (NULL, ?, '', ?, ?, 0)");
    const now = chromeTimeNow();
    for (const login of changes.values()) {
      if (!login) continue;
      const form = login.form ?? { action: '', usernameField: '', passwordField: '' };
      const { lastInsertRowid } = insert.run({ ...login, ...form, password: encrypt(login.password), now });
      if (login.note) annotate.run(lastInsertRowid, encrypt(login.note), now);
    }
  });
}
