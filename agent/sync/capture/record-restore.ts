import type { DatabaseRecord } from '../../../shared/model/record.ts';
import { EVERY_STORE, itemOf, NO_SEARCH, placeOf } from '../../chrome/records.ts';
import type { Found, RecordsJob, RecordsResult } from '../../chrome/records-script.ts';
import { correctRestored } from '../replica/restored-records.ts';

export interface RestoreCheck {
  found: Found[];
  /** Live records that Chrome could not take. */
  refused: DatabaseRecord[];
  /** Databases that could not be read or written, and so may still hold a signed-out token. */
  failed: string[];
}

/** Makes the restored databases of one storage key agree with its live records (M7), as far as `isDue` names them. */
export async function checkRestoredRecords(
  storageKey: string,
  live: DatabaseRecord[],
  isDue: (database: string) => boolean,
  run: (job: Pick<RecordsJob, 'places' | 'search'>) => Promise<RecordsResult>,
): Promise<RestoreCheck> {
  const read = await run({ places: live.map(placeOf), search: EVERY_STORE });
  const isRead = ({ database }: { database: string }) => isDue(database) && !read.failed.includes(database);
  const everything = [
    ...read.places.flatMap((place) => place?.was ?? []),
    ...read.searched.flatMap(({ found }) => found),
  ];
  const found = everything.filter(isRead);
  const restored = found.flatMap((record) => (record.isPortable ? itemOf(storageKey, record) : []));
  const { write, remove } = correctRestored(restored, live.filter(isRead));

  const places = [...write, ...remove.map((record) => ({ ...record, value: null }))];
  const written = places.length > 0 ? await run({ places, search: NO_SEARCH }) : undefined;
  return {
    found,
    refused: write.filter((_, at) => written?.places[at]?.isWritten === false),
    failed: [...read.failed.filter(isDue), ...(written?.failed ?? [])],
  };
}
