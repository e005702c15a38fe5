import type { CDPSession } from 'puppeteer-core';
import { cloneCodec } from '../../shared/model/clone-codec.ts';
import { MAX_TOKEN_LENGTH, TOKEN_HINT } from '../../shared/model/credential.ts';
import { type DatabaseRecord, MAX_SEARCHED_RECORDS } from '../../shared/model/record.ts';
import { parseStorageKey } from '../../shared/model/storage-key.ts';
import { evaluate } from './cdp.ts';
import type { Page, Pages } from './pages.ts';
import { type Found, type Place, type RecordsJob, type RecordsResult, workOnRecords } from './records-script.ts';
import type { StoragePage } from './storage-page.ts';

const LIMITS = { searchedRecords: MAX_SEARCHED_RECORDS, valueLength: MAX_TOKEN_LENGTH, hint: TOKEN_HINT.source };

export const NO_SEARCH = { stores: [], isExclusion: false };
export const EVERY_STORE = { stores: [], isExclusion: true };

/** A place with no value is only read. */
export const placeOf = ({ database, store, name }: Place): Place => ({ database, store, name });

export function itemOf(storageKey: string, { isPortable: _, ...found }: Found): DatabaseRecord {
  return { kind: 'record', storageKey, ...found };
}

export async function storageKeyOf({ session, frameId }: Page): Promise<string> {
  return (await session.send('Storage.getStorageKey', { frameId })).storageKey;
}

/** Reads and writes one storage key's IndexedDB, in an open page that has it, or else in the hidden storage page. */
export async function runRecordsJob(
  { pages, storagePage }: { pages: Pages; storagePage: StoragePage },
  storageKey: string,
  wanted: Pick<RecordsJob, 'places' | 'search' | 'openTimeoutMs'>,
): Promise<RecordsResult> {
  const job: RecordsJob = { ...wanted, origin: parseStorageKey(storageKey)?.origin ?? '', limits: LIMITS };
  const expression = `(${workOnRecords})((${cloneCodec})(), JSON.parse(${JSON.stringify(JSON.stringify(job))}))`;
  const runIn = (session: CDPSession, contextId?: number) => evaluate<RecordsResult>(session, expression, contextId);

  for (const page of pages.ofOrigin(job.origin)) {
    try {
      if (!(await page.answers())) continue;
      const world = page.session.send('Page.createIsolatedWorld', { frameId: page.frameId, worldName: 'amp-profile' });
      const [{ executionContextId }, itsKey] = await Promise.all([world, storageKeyOf(page)]);
      if (itsKey === storageKey) return await runIn(page.session, executionContextId);
    } catch {
      // The page has moved on.
    }
  }
  return storagePage.visit(storageKey, runIn);
}
