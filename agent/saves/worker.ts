import { open } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Job, Progress, Report } from './job.ts';
import { prepareFolder } from './prepare-folder.ts';
import { restore } from './restore.ts';
import { save } from './save.ts';
import { ServerAway } from './save-api.ts';
import { causeOf } from './summary.ts';
import { Workplace } from './workplace.ts';

// The process that does one save or restore, so that the agent neither waits for it nor keeps its memory.

const PROGRESS_EVERY_MS = 100;
const CHROME_START_MS = 2000;

const report = (message: Report) => new Promise((sent) => process.send?.(message, sent));

let reportedAt = 0;
function onProgress(progress: Progress): void {
  if (performance.now() - reportedAt < PROGRESS_EVERY_MS) return;
  reportedAt = performance.now();
  void report({ type: 'progress', progress });
}

async function run({ setup, task }: Job): Promise<string[]> {
  const place = new Workplace(setup, task.type === 'save' ? task.chromePid : undefined, onProgress);
  process.once('exit', () => place.remove());
  if (task.type === 'restore') {
    await prepareFolder(place, task.engine);
    return task.isServerAway ? [] : restore(place, task.engine);
  }
  await save(place, task.digest);
  return [];
}

process.once('disconnect', () => process.exit(1));
process.once('message', async (job: Job) => {
  try {
    const written = await run(job);
    await report({ type: 'done' });
    // After a power cut Chrome would take files that never reached the disk for damage. Its own start goes first.
    if (written.length > 0) await sleep(CHROME_START_MS);
    for (const path of written)
      await open(path)
        .then((file) => file.sync().finally(() => file.close()))
        .catch(() => {});
  } catch (error) {
    const isServerAway = error instanceof ServerAway;
    const isWorded = error instanceof ServiceError;
    const message = isWorded
      ? error.message
      : `The ${job.task.type} failed (${causeOf(error)}); put that right and try again.`;
    await report({ type: 'failed', message, isServerAway });
  }
  process.exit(0);
});
