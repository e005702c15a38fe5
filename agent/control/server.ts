import { once } from 'node:events';
import { chmodSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { describeError } from '../util/failure.ts';
import { type AnswerTo, type Reply, Request } from './requests.ts';
import { openSocketPath } from './socket-path.ts';

export type Handler = (request: Request, onProgress: (text: string) => void) => Promise<AnswerTo<Request>>;

/** Listens on the orb's Unix socket. The caller holds the orb's lock, so a socket that is there is a dead agent's. */
export async function serveControl(folder: string, handle: Handler): Promise<{ close(): void }> {
  const { path } = openSocketPath(folder);
  rmSync(path, { force: true });
  const server = createServer((socket) => {
    const reply = (message: Reply) => socket.write(`${JSON.stringify(message)}\n`);
    // A command that was interrupted does not stop the work that it asked for.
    createInterface(socket)
      .on('error', () => {})
      .once('line', async (line) => {
        try {
          reply({ status: await handle(Request.parse(JSON.parse(line)), (progress) => reply({ progress })) });
        } catch (error) {
          reply({ error: describeError(error) });
        }
      });
  });
  await once(server.listen(path), 'listening');
  chmodSync(path, 0o600);
  return { close: () => server.close() };
}
