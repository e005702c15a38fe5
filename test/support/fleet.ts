import { once } from 'node:events';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import WebSocket from 'ws';
import { PROTOCOL_VERSION } from '../../shared/protocol/sync.ts';
import { startLine } from './line.ts';
import { newOrb } from './orb.ts';
import { startServer } from './server.ts';
import { startSite } from './site.ts';

/** What the server holds of a profile, by site, as a new orb would get it. */
async function serverState(client, profile) {
  const { id, orbToken, profileId } = await client.createThread({ profile });
  const socket = new WebSocket(client.socketUrl('/v1/sync'), { headers: { authorization: `Bearer ${orbToken}` } });
  const sites = {};
  const synced = new Promise((done) => {
    socket.on('message', (data) => {
      const message = JSON.parse(data);
      for (const { site, items, version, epoch } of message.sites ?? []) {
        sites[site] = { version, epoch, items: [...(sites[site]?.items ?? []), ...items.map(({ item }) => item)] };
      }
      if (message.type === 'synced') done();
    });
  });
  await once(socket, 'open');
  socket.send(JSON.stringify({ type: 'hello', protocol: PROTOCOL_VERSION }));
  socket.send(JSON.stringify({ type: 'subscribe', profileId, have: [] }));
  await synced;
  socket.terminate();
  await client.deleteThread(id, { discard: true });
  return sites;
}

/** A server, a web site and the profile Work for one test file, with orbs `a`, `b` … each on a line of its own. */
export function useFleet(names = ['a', 'b']) {
  const closers = [];
  const fleet = {
    /** An orb that is not started yet, and is closed when the test ends. */
    async newOrb(thread = { profile: 'Work' }, env = {}, onEnd = onTestFinished) {
      const line = await startLine(fleet.server.port);
      const orb = Object.assign(await newOrb(fleet.client, thread, { url: line.url, env }), { line });
      onEnd(() => orb.close().then(line.close));
      return orb;
    },
    startOrb: async (...args) => (await fleet.newOrb(...args)).start(),
    state: (profile = 'Work') => serverState(fleet.client, profile),
    /** The names and values that the server holds of a site. */
    async values(site, profile) {
      const items = (await fleet.state(profile))[site]?.items ?? [];
      return Object.fromEntries(items.map(({ name, value }) => [name, value]));
    },
  };
  beforeAll(async () => {
    [fleet.server, fleet.site] = await Promise.all([startServer(), startSite()]);
    closers.push(() => fleet.server.close(), fleet.site.close);
    Object.assign(fleet, await fleet.server.addUser());
    await fleet.client.createProfile({ name: 'Work', allowAgent: true });
    const start = async (name) => {
      fleet[name] = await fleet.startOrb({ profile: 'Work', title: name }, {}, (close) => closers.unshift(close));
    };
    await Promise.all(names.map(start));
  });
  afterAll(async () => {
    for (const close of closers) await close();
  });
  return fleet;
}
