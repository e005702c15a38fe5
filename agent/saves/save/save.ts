import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import type { SaveVerdict } from '../../../shared/protocol/saves.ts';
import { readText } from '../../util/files.ts';
import { COLLECTIONS, findCollectionChanges } from './collections.ts';
import { markDamagedSites } from './compare.ts';
import type { SaveContext } from './context.ts';
import { type SentTotals, uploadChangedSites } from './sites.ts';

export interface SaveOptions {
  /** The digest of Chrome's folder, taken before the save. */
  digest: string;
  /** The agent is stopping and the folder stays, so the next start can check the saved sites for damage. */
  isAtStop: boolean;
}

/** One save, from start to end. Chrome may be running. */
export async function save(context: SaveContext, { digest, isAtStop }: SaveOptions): Promise<void> {
  const { state, setup, chromePid } = context;
  if (!chromePid && state.integrityMarkedKeys(setup.neverSync).size > 0) await markDamagedSites(context);
  await sendChanges(context);
  if (state.status.saves.failed) return;
  state.folderSaved(digest);
  if (isAtStop && !chromePid) state.chromeStoppedSaved(setup.neverSync);
}

/** Sends every unit that differs from the ledger. A unit that fails gets its state, and does not stop the others. */
export async function sendChanges(context: SaveContext): Promise<void> {
  const { state, ledger, pause } = context;
  const sent: SentTotals = { sentBytes: 0, sentChunks: 0 };
  const verdicts = await uploadAndCommit(context, sent);
  // A server that was restored from a backup may lack chunks of the base version. The second round sends all of them.
  if (verdicts.has('incomplete')) for (const verdict of await uploadAndCommit(context, sent)) verdicts.add(verdict);
  const pausedMs = Math.round(pause.longestMs * 10) / 10;
  state.saveFinished(
    verdicts.has('accepted') ? { at: new Date().toISOString(), size: ledger.size, ...sent, pausedMs } : undefined,
  );
}

async function uploadAndCommit(context: SaveContext, sent: SentTotals): Promise<Set<SaveVerdict>> {
  const { state, ledger, setup } = context;
  // Chrome writes its version into its folder at every start.
  const lastVersion = Number.parseInt(readText(join(setup.chromeFolder, 'Last Version')) ?? '', 10);
  state.saveStarted({
    chrome: lastVersion || (state.lastChrome?.chrome ?? 0),
    formats: state.lastChrome?.formats ?? setup.formats,
  });

  const lostEarlier = new Set(ledger.keysInState('lost'));
  const found = [
    ...(await uploadChangedSites(context, sent)),
    ...COLLECTIONS.flatMap((collection) => findCollectionChanges(context, collection)),
  ];
  const lost = ledger.keysInState('lost').filter((key) => !lostEarlier.has(key));
  if (found.length === 0 && lost.length === 0) return new Set();

  const changes = found.map(({ key, content }) => ({ key, content, version: randomUUID(), bases: ledger.bases(key) }));
  for (const { key, version } of changes) ledger.commitStarted(key, version);
  state.persist();
  const { outcomes } = await context.api.commit({ changes, lost });
  for (const [index, change] of found.entries())
    ledger.commitAnswered(change, outcomes[index] ?? { verdict: 'invalid', version: '' });
  return new Set(outcomes.map(({ verdict }) => verdict));
}
