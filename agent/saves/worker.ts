import { setFlagsFromString } from 'node:v8';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { doubtedKeys, markAtRest } from './doubt.ts';
import { noteSavedDigest } from './folder-digest.ts';
import { describeFailure, type Job, type Order, type Report, type Task } from './job.ts';
import { isSettled } from './ledger.ts';
import { distrustDamagedSites, prepareFolder } from './prepare-folder.ts';
import { restore } from './restore.ts';
import { save } from './save.ts';
import { compareSite } from './site-changes.ts';
import { Workplace } from './workplace.ts';

// The process that reads Chrome's stores, so that live sync never waits for that and the agent does not keep its memory.

// Not on the command line, where any flag makes Node compile its own modules anew.
setFlagsFromString('--semi-space-growth-factor=1');

/** A worker that a large job has left with more than this is not kept. */
const MAX_RESTING_BYTES = 100 * 2 ** 20;

const agentPid = process.ppid;
const report = (message: Report) => void process.send?.(message);
const questions: ((liveStorageKeys: string[]) => void)[] = [];
let place: Workplace | undefined;

async function runSave(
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

async function runRestore(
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

async function take({ setup, task }: Job): Promise<void> {
  try {
    place = new Workplace(setup, {
      chromePid: task.type === 'save' ? task.chromePid : undefined,
      isInCharge: () => process.ppid === agentPid,
      onProgress: (progress) => report({ type: 'progress', progress }),
      liveStorageKeys: (site) => new Promise((answer) => questions.push(answer) && report({ type: 'live-keys', site })),
    });
    await (task.type === 'save' ? runSave(place, task) : runRestore(place, task));
    const isTooLarge = process.memoryUsage.rss() > MAX_RESTING_BYTES;
    // Tidying can wait for the answer only if the agent is not about to end this process.
    if (isTooLarge || !place.pause.chromePid) place.close();
    report({ type: 'done', isTooLarge });
    place.close();
  } catch (error) {
    // The agent ends a worker that has failed, so this cannot wait.
    place?.close();
    report({ type: 'failed', ...describeFailure(task.type, error) });
  }
}

process.once('exit', () => place?.close());
process.once('disconnect', () => process.exit(1));
process.on('message', (order: Order) => ('task' in order ? take(order) : questions.shift()?.(order.liveStorageKeys)));
