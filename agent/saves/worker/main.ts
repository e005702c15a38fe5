import { setFlagsFromString } from 'node:v8';
import { restore } from '../restore/restore.ts';
import { type SaveCallbacks, SaveContext } from '../save/context.ts';
import { save } from '../save/save.ts';
import { SaveState } from '../state/save-state.ts';
import { SaveApi } from '../transfer/save-api.ts';
import { encodeFailure, type FromWorker, type Job, type ToWorker } from './messages.ts';

// The worker process. Saves and restores run here, so that they neither block live sync nor grow the agent's memory.

// Keeps the young heap small. As a command-line flag it would make Node recompile its own modules at every start.
setFlagsFromString('--semi-space-growth-factor=1');

const agentPid = process.ppid;
const send = (message: FromWorker) => void process.send?.(message);
const pendingQuestions = new Map<number, (storageKeys: string[]) => void>();
let lastQuestionId = 0;
let context: SaveContext | undefined;

const callbacks: SaveCallbacks = {
  onProgress: (progress) => send({ type: 'progress', progress }),
  liveStorageKeys: (site) =>
    new Promise((resolve) => {
      pendingQuestions.set(++lastQuestionId, resolve);
      send({ type: 'live-keys', id: lastQuestionId, site });
    }),
};

async function run(job: Job): Promise<void> {
  const state = new SaveState(job.setup.stateFolder, () => process.ppid === agentPid);
  context = new SaveContext(job.setup, state, new SaveApi(job.setup), callbacks, job.chromePid);
  try {
    await (job.type === 'save' ? save(context, job) : restore(context, job));
  } finally {
    context.close();
  }
}

process.once('exit', () => context?.close());
process.once('disconnect', () => process.exit(1));
process.on('message', (message: ToWorker) => {
  if (message.type === 'live-keys') {
    pendingQuestions.get(message.id)?.(message.storageKeys);
    pendingQuestions.delete(message.id);
    return;
  }
  run(message).then(
    () => send({ type: 'done', residentBytes: process.memoryUsage.rss() }),
    (error) => send(encodeFailure(message, error)),
  );
});
