import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { SaveApi } from '../../agent/saves/transfer/save-api.ts';

const head = (revision) => JSON.stringify({ format: 1, revision });

async function serve(answer) {
  const server = createServer(answer).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, 'listening');
  const api = new SaveApi({ server: { url: `http://127.0.0.1:${server.address().port}`, token: 't' }, profileId: 'p' });
  return { server, get: async (silenceMs = 60_000) => (await api.head(silenceMs)).revision };
}

test('time that the process spends reading a store does not count as silence of the server', async () => {
  const { get } = await serve((_, response) => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200);
    setTimeout(() => response.end(head('late')), 1);
  });
  expect(await get(1000)).toBe('late');
});

test.each([
  ['before its answer', () => {}],
  ['within its answer', (_, response) => response.write('{')],
])('D5 a server that is silent %s times out', async (_, answer) => {
  await expect((await serve(answer)).get(50)).rejects.toMatchObject({ code: 'unavailable' });
});

test('a kept connection that was closed unnoticed is replaced', async () => {
  const { server, get } = await serve((_, response) => response.end(head('fine')));
  await get();
  await new Promise(setImmediate);
  server.closeAllConnections();
  expect(await get()).toBe('fine');
});
