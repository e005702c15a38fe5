import { ServiceError } from '../../shared/protocol/errors.ts';
import { doubtedKeys, markAtRest } from './doubt.ts';
import { distrustDamagedSites, prepareFolder } from './restore/prepare-folder.ts';
import { restore } from './restore/restore.ts';
import type { Workplace } from './save/context.ts';
import { noteSavedDigest } from './save/folder-digest.ts';
import { save } from './save/save.ts';
import { compareSite } from './save/site-changes.ts';
import { isSettled } from './state/ledger.ts';
import type { Task } from './worker/messages.ts';

// What the worker does for each kind of task.

export async function runSave(
  place: Workplace,
  { chromePid, digest, isLast }: Extract<Task, { type: 'save' }>,
): Promise<void> {
  const { setup, ledger } = place;
  if (!chromePid && doubtedKeys(setup).size > 0) await distrustDamagedSites(place);
  if (!(await save(place))) return;
  noteSavedDigest(setup, digest);
  if (isLast && !chromePid)
    markAtRest(
      setup,
      ledger.keysOf('data').filter((key) => !isSettled(ledger.entry(key))),
    );
}

export async function runRestore(
  place: Workplace,
  { engine, isServerAway }: Extract<Task, { type: 'restore' }>,
): Promise<void> {
  await prepareFolder(place, engine);
  if (isServerAway) return;
  // A Chrome that has run before starts without a failing server, as without one that is away (D2).
  const unlessFailing = (error: unknown) =>
    error instanceof ServiceError && error.code === 'internal' && !place.ledger.isNew
      ? undefined
      : Promise.reject(error);
  const saved = await place.api.units().catch(unlessFailing);
  if (saved) await restore(place, saved, engine, compareSite);
}
