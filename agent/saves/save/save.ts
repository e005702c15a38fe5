import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { printOfContent } from '../../../shared/merge/units.ts';
import { Content, type Verdict } from '../../../shared/protocol/saves.ts';
import { databaseFiles, readText, stampOfAll } from '../../util/files.ts';
import { isSettled } from '../state/ledger.ts';
import { causeOf, isUnsaved, type Problem } from '../state/status.ts';
import { ServerAway } from '../transfer/save-api.ts';
import { COLLECTIONS, type Collection } from './collections.ts';
import type { Workplace } from './context.ts';
import { type LocalChange, type Sent, uploadChangedSites } from './site-changes.ts';

const PROBLEMS: Record<Exclude<Verdict, 'accepted'>, Problem> = {
  lost: { reason: 'lost' },
  too_large: { reason: 'too_large' },
  invalid: { reason: 'save_failed', detail: 'the server does not keep such data' },
  incomplete: { reason: 'save_failed', detail: 'the server lost a chunk' },
};
const MAX_UNANSWERED = 50;
/** The key under which a fault of Chrome's list of sites is reported. */
export const SITE_LIST_KEY = 'site-data';

/** Sends every unit that differs from the ledger's, in one commit. False if it has left something unsaved. */
export async function save(place: Workplace): Promise<boolean> {
  const { ledger } = place;
  const sent: Sent = { sentBytes: 0, sentChunks: 0 };
  // A server that was restored from a backup may lack chunks of the base. The second round builds on none of them.
  const { incomplete, accepted } = await saveOnce(place, sent);
  const acceptedLater = incomplete ? (await saveOnce(place, sent)).accepted : false;
  if (accepted || acceptedLater) {
    const pausedMs = Math.round(place.pause.longestMs * 10) / 10;
    ledger.summary.lastSave = { at: new Date().toISOString(), size: ledger.size, ...sent, pausedMs };
  }
  ledger.write();
  return !ledger.summary.problems.some(isUnsaved);
}

async function saveOnce(place: Workplace, sent: Sent) {
  const { ledger } = place;
  for (const entry of ledger.entries.values()) if (entry.problem && isUnsaved(entry.problem)) delete entry.problem;
  const found = [
    ...(await changedSites(place, sent)),
    ...COLLECTIONS.flatMap((each) => changedSmallUnits(place, each)),
  ];
  const changes = found.filter(({ verdict }) => !verdict).map((change) => ({ ...change, version: randomUUID() }));
  const lost = found.filter(({ verdict }) => verdict === 'lost').map(({ key }) => key);
  for (const { key, verdict } of found)
    if (verdict && verdict !== 'accepted') ledger.entry(key).problem = PROBLEMS[verdict];
  const result = { accepted: false, incomplete: false };
  if (changes.length === 0 && lost.length === 0) return result;

  const request = changes.map(({ key, version, content }) => ({ key, version, content, bases: ledger.bases(key) }));
  for (const { key, version } of changes) {
    const entry = ledger.entry(key);
    entry.unanswered = [...(entry.unanswered ?? []), version].slice(-MAX_UNANSWERED);
  }
  ledger.write();
  const { outcomes } = await place.api.commit({ changes: request, lost });

  changes.forEach(({ key, content, stamps }, index) => {
    const { verdict = 'invalid', version = '' } = outcomes[index] ?? {};
    if (verdict === 'accepted') {
      const data = content?.kind === 'data' ? content : undefined;
      ledger.entries.set(key, { version, print: printOfContent(content), data, stamps });
      result.accepted = true;
      return;
    }
    const entry = ledger.entry(key);
    entry.problem = PROBLEMS[verdict];
    entry.unanswered?.pop();
    if (verdict === 'lost' || entry.unanswered?.length === 0) delete entry.unanswered;
    if (verdict !== 'incomplete') return;
    result.incomplete = true;
    Object.assign(entry, { data: undefined, stamps: undefined });
  });
  return result;
}

async function changedSites(place: Workplace, sent: Sent): Promise<LocalChange[]> {
  // The Chrome that last ran in the folder has noted its version there.
  const version = Number.parseInt(readText(join(place.setup.chromeFolder, 'Last Version')) ?? '', 10);
  const { summary } = place.ledger;
  summary.engine = {
    chrome: version || (summary.engine?.chrome ?? 0),
    formats: summary.engine?.formats ?? place.setup.formats,
  };
  try {
    return await uploadChangedSites(place, summary.engine.chrome, sent);
  } catch (error) {
    if (error instanceof ServerAway) throw error;
    place.ledger.entry(SITE_LIST_KEY).problem = { reason: 'save_failed', detail: causeOf(error) };
    return [];
  }
}

function changedSmallUnits(place: Workplace, collection: Collection): LocalChange[] {
  const { ledger } = place;
  try {
    const files = stampOfAll(databaseFiles(place.profile, collection.file).values());
    const stamp = files && JSON.stringify([files, place.setup.neverSync]);
    if (stamp && stamp === ledger.summary.savedFiles?.[collection.file]) return [];
    const held = collection.read(place);
    const keys = held ? [...new Set([...held.keys(), ...ledger.keysOf(collection.kind)])] : [];
    const changes = keys.flatMap((key): LocalChange[] => {
      const [entry, content] = [ledger.entries.get(key), held?.get(key) ?? null];
      // What an exclusion hides is not deleted: the server may not share that exclusion.
      if (held?.get(key) === null && entry?.print) ledger.entries.delete(key);
      if (isSettled(entry) || !ledger.differs(key, printOfContent(content))) return [];
      return [
        Content.nullable().safeParse(content).success ? { key, content } : { key, content, verdict: 'too_large' },
      ];
    });
    ledger.summary.savedFiles = {
      ...ledger.summary.savedFiles,
      [collection.file]: changes.length === 0 ? stamp : undefined,
    };
    return changes;
  } catch (error) {
    ledger.entry(collection.fileKey).problem = { reason: 'save_failed', detail: causeOf(error) };
    return [];
  }
}
