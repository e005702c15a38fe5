import { describeFailure, type Job, type Report } from './job.ts';
import { prepareFolder } from './prepare-folder.ts';
import { restore } from './restore.ts';
import { save } from './save.ts';
import { compareSite } from './site-changes.ts';
import { Workplace } from './workplace.ts';

// The process that reads Chrome's stores, so that live sync never waits for that and the agent does not keep its memory.

const agentPid = process.ppid;
const report = (message: Report) => void process.send?.(message);

async function run({ setup, task }: Job): Promise<string[]> {
  const place = new Workplace(setup, {
    chromePid: task.type === 'save' ? task.chromePid : undefined,
    isInCharge: () => process.ppid === agentPid,
    onProgress: (progress) => report({ type: 'progress', progress }),
  });
  const close = () => place.close();
  process.once('exit', close);
  try {
    if (task.type === 'save') return await save(place, task.digest).then(() => []);
    await prepareFolder(place, task.engine);
    return task.isServerAway ? [] : await restore(place, task.engine, compareSite);
  } finally {
    process.off('exit', close);
    close();
  }
}

process.once('disconnect', () => process.exit(1));
process.on('message', (job: Job) =>
  run(job).then(
    (written) => report({ type: 'done', written, residentBytes: process.memoryUsage.rss() }),
    (error) => report({ type: 'failed', ...describeFailure(job.task.type, error) }),
  ),
);
