import { connect } from 'node:net';
import type { Home } from '../config/home.ts';
import { Failure, unlessGone } from '../util/failure.ts';
import type { AnswerTo, Reply, Request } from './requests.ts';
import { openSocketPath } from './socket-path.ts';

/** Undefined if no agent runs in this home. The answer to `stop` comes once the agent has ended. */
export async function askAgent<R extends Request>(
  home: Home,
  request: R,
  onProgress?: (text: string) => void,
): Promise<AnswerTo<R> | undefined> {
  let place: ReturnType<typeof openSocketPath>;
  try {
    place = openSocketPath(home.root);
  } catch (error) {
    return unlessGone(error);
  }
  return new Promise((resolve, reject) => {
    let text = '';
    let status: AnswerTo<R> | undefined;
    const socket = connect(place.path, () => socket.write(`${JSON.stringify(request)}\n`)).setEncoding('utf8');
    socket.on('data', (chunk) => {
      const lines = (text + chunk).split('\n');
      text = lines.pop() ?? '';
      for (const reply of lines.map((line): Reply => JSON.parse(line))) {
        if ('progress' in reply) onProgress?.(reply.progress);
        else if ('error' in reply) reject(new Failure(reply.error.message, reply.error.code));
        else status = reply.status as AnswerTo<R>;
        if ('error' in reply || (status && request.command !== 'stop')) socket.destroy();
      }
    });
    socket.on(
      'error',
      ({ code }: NodeJS.ErrnoException) => (code === 'ENOENT' || code === 'ECONNREFUSED') && resolve(undefined),
    );
    socket.on('close', () => {
      place.close();
      status
        ? resolve(status)
        : reject(new Failure(`The agent ended before it answered; see ${home.log}, then try again.`));
    });
  });
}
