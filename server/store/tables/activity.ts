import { randomName } from '../../crypto/ids.ts';
import type { SecretKey } from '../../crypto/secret-key.ts';
import type { Activity } from '../../sync/interfaces.ts';
import { slices } from '../../util/slices.ts';
import type { Db, Schema } from '../schema/schema.ts';

export const MAX_ACTIVITY_ENTRIES = 1000;

let counter = 0;

/** The row's ID sorts by time, and within a millisecond by the order in which this node created the rows. */
export function activityRow(key: SecretKey, profileId: string, entry: Activity): Schema['activity'] {
  const id =
    [entry.at, counter++].map((part) => part.toString(36).padStart(9, '0')).join('') + randomName().slice(0, 6);
  return { profileId, id, sealed: key.sealJson(entry, `activity ${id}`) };
}

const newestFirst = (db: Db, profileId: string) =>
  db.selectFrom('activity').where('profileId', '=', profileId).orderBy('id', 'desc');

export async function appendActivity(db: Db, rows: Schema['activity'][]): Promise<void> {
  for (const slice of slices(rows)) await db.insertInto('activity').values(slice).execute();
  for (const profileId of new Set(rows.map((row) => row.profileId))) {
    const newestDropped = newestFirst(db, profileId).select('id').limit(1).offset(MAX_ACTIVITY_ENTRIES);
    await db.deleteFrom('activity').where('profileId', '=', profileId).where('id', '<=', newestDropped).execute();
  }
}

export async function readActivity(db: Db, key: SecretKey, profileId: string): Promise<Activity[]> {
  const rows = await newestFirst(db, profileId).select(['id', 'sealed']).execute();
  return rows.map(({ id, sealed }) => key.openJson(sealed, `activity ${id}`));
}
