import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import WebSocket from 'ws';
import { keyOf } from '../../shared/model/item.ts';
import { PROTOCOL_VERSION } from '../../shared/protocol/sync.ts';

const text = (length) => randomBytes(length).toString('base64url').slice(0, length);
const some = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Items by site. Each site has a session cookie and a token among its items, and values of 20 to 200 characters. */
export function makeSites(count, { cookies = () => 10, entries = () => 10 } = {}) {
  const value = () => text(20 + Math.floor(Math.random() ** 3 * 180));
  const expires = Math.ceil(Date.now() / 1000) + 86_400;
  return new Map(
    some(count, (at) => {
      const site = `site-${at}.test`;
      const cookie = (index) => ({
        kind: 'cookie',
        name: index ? `c${index}` : 'sid',
        value: value(),
        domain: site,
        path: '/',
        expires,
        httpOnly: !index,
        secure: false,
      });
      const entry = (index) => ({
        kind: 'entry',
        storageKey: `http://${site}/`,
        name: index ? `e${index}` : 'access_token',
        value: value(),
      });
      return [site, [...some(cookies(at), cookie), ...some(entries(at), entry)]];
    }),
  );
}

/** Makes a profile that holds these sites, by the way that an orb would. */
export async function makeProfile(client, name, sites) {
  const profile = await client.createProfile({ name, allowAgent: true });
  const { id, orbToken } = await client.createThread({ profile: name });
  const socket = new WebSocket(client.socketUrl('/v1/sync'), { headers: { authorization: `Bearer ${orbToken}` } });
  await once(socket, 'open');
  socket.send(JSON.stringify({ type: 'hello', protocol: PROTOCOL_VERSION }));
  await once(socket, 'message');
  for (const [site, items] of sites) {
    const operations = items.map((item) => ({ key: keyOf(item), old: null, item }));
    socket.send(
      JSON.stringify({
        type: 'change',
        profileId: profile.id,
        change: { id: text(12), site, kind: 'write', epoch: 0, before: [], operations },
      }),
    );
    const [reply] = await once(socket, 'message');
    if (JSON.parse(reply).type !== 'ack') throw new Error(`The server answered ${reply}`);
  }
  socket.close();
  await client.deleteThread(id, { discard: true });
  return profile;
}

export function storageStateOf(sites) {
  const items = [...sites.values()];
  const origins = items
    .map((site) => site.filter(({ kind }) => kind === 'entry'))
    .filter((entries) => entries.length > 0);
  return {
    cookies: items.flat().flatMap(({ kind, ...cookie }) => (kind === 'cookie' ? [cookie] : [])),
    origins: origins.map((entries) => ({
      origin: entries[0].storageKey.slice(0, -1),
      localStorage: entries.map(({ name, value }) => ({ name, value })),
    })),
  };
}
