import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { Link } from '../../agent/sync/link/link.ts';
import { startServer } from '../support/server.ts';

let server;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server.close());
afterEach(() => vi.useRealTimers());

test.each([
  ['ahead by an hour', [3_600_000]],
  ['back by an hour', [-3_600_000]],
  ['in small steps', [1500, 1500, 1500]],
])('L10: a link connects anew, and so hears the time again, when the clock is set %s', async (_name, steps) => {
  const { client } = await server.addUser();
  const { orbToken } = await client.createThread({});
  vi.useFakeTimers({ toFake: ['Date', 'performance', 'setInterval', 'clearInterval'] });
  let onGreeted;
  const greeted = () => new Promise((resolve) => (onGreeted = resolve));
  const onDown = vi.fn();
  const link = new Link(client.socketUrl('/v1/sync'), orbToken, { onMessage: () => onGreeted(), onDown });
  link.start();
  try {
    await greeted();
    vi.advanceTimersByTime(4000);
    expect(onDown).not.toHaveBeenCalled();
    for (const step of steps) {
      vi.setSystemTime(Date.now() + step);
      vi.advanceTimersByTime(1000);
    }
    expect(onDown).toHaveBeenCalledOnce();
    await greeted();
  } finally {
    link.stop();
  }
});
