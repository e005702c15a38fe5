import { setFlagsFromString } from 'node:v8';
import { Workplace } from '../save/context.ts';
import { runRestore, runSave } from '../tasks.ts';
import { describeFailure, type Job, type Order, type Report } from './messages.ts';

// The process that reads Chrome's stores, so that live sync never waits for that and the agent does not keep its memory.

// Not on the command line, where any flag makes Node compile its own modules anew.
setFlagsFromString('--semi-space-growth-factor=1');

/** A worker that a large job has left with more than this is not kept. */
const MAX_RESTING_BYTES = 100 * 2 ** 20;

const agentPid = process.ppid;
const report = (message: Report) => void process.send?.(message);
const questions: ((liveStorageKeys: string[]) => void)[] = [];
let place: Workplace | undefined;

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
