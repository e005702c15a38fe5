import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { call } from '../../agent/saves/http-call.ts';

async function serve(answer) {
  const server = createServer(answer).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, 'listening');
  const url = new URL(`http://127.0.0.1:${server.address().port}`);
  return { server, get: (timeout = 60_000) => call(url, { method: 'GET', headers: {}, timeout }) };
}

test('time that the process spends reading a store does not count as silence of the server', async () => {
  const { get } = await serve((_, response) => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200);
    setTimeout(() => response.end('late'), 1);
  });
  expect(await get(1000)).toEqual({ status: 200, text: 'late' });
});

test('D5 a silent server times out', async () => {
  await expect((await serve(() => {})).get(50)).rejects.toThrow('timed out');
});

test('a kept connection that was closed unnoticed is replaced', async () => {
  const { server, get } = await serve((_, response) => response.end('fine'));
  await get();
  await new Promise(setImmediate);
  server.closeAllConnections();
  expect(await get()).toEqual({ status: 200, text: 'fine' });
});
