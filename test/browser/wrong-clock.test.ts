import { expect, onTestFinished, test } from 'vitest';
import { startOrb } from '../support/orb.ts';
import { startServer } from '../support/server.ts';
import { startSite } from '../support/site.ts';

const LIFE_SECONDS = 300;

const closing = (resource) => {
  onTestFinished(() => resource.close());
  return resource;
};

// Chrome's clock cannot be set from outside, so the server's is moved the other way.
test.each([
  ['behind', 600_000],
  ['ahead', -600_000],
])('L10: orbs whose clocks are 10 minutes %s share a cookie that lives for 5', async (_name, aheadMs) => {
  const preload = new URL('../support/skewed-clock.js', import.meta.url);
  const server = closing(await startServer({ NODE_OPTIONS: `--import=${preload}`, CLOCK_AHEAD_MS: `${aheadMs}` }));
  const site = closing(await startSite());
  const { client } = await server.addUser();
  await client.createProfile({ name: 'Work', allowAgent: true });
  const [a, b] = (await Promise.all([1, 2].map(() => startOrb(client, { profile: 'Work' })))).map(closing);
  const respond = (orb, path, set) => orb.request(site.url('shop.test', path, { set }));
  const expectSession = async (orb, sid) => {
    await expect.poll(() => orb.cookieValues('shop.test')).toEqual({ sid });
    const [{ expires }] = await orb.cookies('shop.test');
    expect(Math.abs(expires - Date.now() / 1000 - LIFE_SECONDS)).toBeLessThan(60);
  };

  await respond(a, '/login', `sid=1; HttpOnly; Max-Age=${LIFE_SECONDS}`);
  await expectSession(b, '1');
  await respond(b, '/page', `sid=2; HttpOnly; Max-Age=${LIFE_SECONDS}`);
  await expectSession(a, '2');
  await a.run('stop');
  await expectSession(await a.start(), '2');
  await respond(a, '/logout', 'sid=; Max-Age=0');
  await expect.poll(() => b.cookieValues('shop.test')).toEqual({});
});
