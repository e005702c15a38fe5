import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pMap from 'p-map';
import WebSocket from 'ws';
import { profileDigest } from '../../shared/model/fingerprint.ts';
import { keyOf } from '../../shared/model/item.ts';
import { PROTOCOL_VERSION } from '../../shared/protocol/sync.ts';
import { cookie } from '../support/wire-orb.ts';
import { quantile, time } from './measure.ts';
import { makeProfile, makeSites } from './profiles.ts';

const TYPE_AT = '{"type":"'.length;
const [ACK, UPDATE] = ['ac', 'up'].map((start) => Buffer.from(start).readUInt16BE());
let serial = 0;

/** An orb that does as little as it can, since it shares the machine with the server that it measures. */
class LightOrb {
  socket;
  onAck = () => {};
  onUpdate = () => {};
  #value;
  #digest;

  /** Without a token it talks to the bare server. */
  constructor(url, { orbToken, profileId = 'prf_00000000000000000000' } = {}, site = 'site-0.test') {
    Object.assign(this, { url, orbToken, profileId, site, name: `orb${++serial}` });
    this.key = keyOf(cookie(site, this.name, ''));
  }

  /** Resolves once it is in step. The first time it fetches the profile; later it offers its digest, as an agent does. */
  connect() {
    const headers = { authorization: `Bearer ${this.orbToken}` };
    const socket = new WebSocket(`${this.url.replace('http', 'ws')}/v1/sync`, {
      headers,
      perMessageDeflate: false,
      skipUTF8Validation: true,
    });
    this.socket = socket;
    const send = (message) => socket.send(JSON.stringify(message));
    const versions = [];
    return new Promise((resolve, reject) => {
      socket.on('error', reject).on('close', () => reject(new Error('The socket closed.')));
      socket.on('open', () => (this.orbToken ? send({ type: 'hello', protocol: PROTOCOL_VERSION }) : resolve(this)));
      socket.on('message', (data) => {
        const start = data.readUInt16BE(TYPE_AT);
        if (start === ACK) return this.onAck();
        if (start === UPDATE) return this.onUpdate();
        const { type, sites, assignment, message } = JSON.parse(data);
        if (type === 'error' || type === 'outdated') reject(new Error(message ?? type));
        if (type === 'sites') this.onUpdate();
        if (type === 'sites') versions.push(...sites.map(({ site, version }) => [site, version]));
        if (type === 'assignment') {
          send({ type: 'subscribe', profileId: this.profileId, have: this.#digest ?? [] });
          send({ type: 'state', generation: assignment.generation, holds: this.profileId, ready: true });
        }
        if (type !== 'synced') return;
        this.#digest ??= profileDigest(versions);
        resolve(this);
      });
    });
  }

  /** Replaces a cookie of its own. Resolves with the milliseconds until the acknowledgement. */
  change() {
    const value = `${++serial}`.padEnd(24, 'v');
    const operations = [
      { key: this.key, old: this.#value ? { print: this.#value } : null, item: cookie(this.site, this.name, value) },
    ];
    this.#value = value;
    const change = {
      id: `${serial}`.padEnd(16, 'i'),
      site: this.site,
      kind: 'write',
      epoch: 0,
      before: [],
      operations,
    };
    const began = performance.now();
    this.socket.send(JSON.stringify({ type: 'change', profileId: this.profileId, change }));
    return new Promise((resolve) => {
      this.onAck = () => resolve(performance.now() - began);
    });
  }

  close() {
    this.socket.terminate();
  }
}

async function connectAll(orbs) {
  await pMap(orbs, (orb) => orb.connect(), { concurrency: 50 });
  return Object.assign(orbs, { close: () => orbs.map((orb) => orb.close()) });
}

/** `each` connected orbs on every one of the profiles, each writing to a site of its own. */
export async function swarm(client, profileIds, each) {
  const places = profileIds.flatMap((profile) =>
    Array.from({ length: each }, (_, index) => [profile, `site-${index}.test`]),
  );
  return connectAll(
    await pMap(
      places,
      async ([profile, site]) => new LightOrb(client.url, await client.createThread({ profile }), site),
      { concurrency: 8 },
    ),
  );
}

/** Five on each of 200 profiles. */
export async function thousandOrbs(client) {
  const profileIds = [];
  for (let index = 0; index < 200; index++)
    profileIds.push((await makeProfile(client, `Load-${index}`, makeSites(5))).id);
  return swarm(client, profileIds, 5);
}

export const RUN_MS = 2000;

/** Every orb sends its next change as soon as the last is acknowledged. */
export async function flatOut(orbs) {
  const latencies = [];
  const end = performance.now() + RUN_MS;
  const write = async (orb) => {
    while (performance.now() < end) latencies.push(await orb.change());
  };
  const ms = await time(() => Promise.all(orbs.map(write)));
  return { rate: latencies.length / (ms / 1000), count: latencies.length, p99: quantile(latencies, 0.99) };
}

const BARE_SERVER = `
  const [mode, path] = process.argv.slice(1);
  const db = new (require('better-sqlite3'))(path);
  db.exec('pragma journal_mode=WAL; pragma synchronous=FULL; create table messages (body)');
  const insert = db.prepare('insert into messages values (?)');
  const server = new (require('ws').WebSocketServer)({ host: '127.0.0.1', port: 0 }, () => console.log(server.address().port));
  server.on('connection', (socket) => socket.on('error', () => {}).on('message', (data) => {
    if (mode === 'commit') insert.run(data);
    else {
      const update = Buffer.concat([Buffer.from('{"type":"update'), data.subarray(15)]);
      for (const client of server.clients) client.send(update, { binary: false });
    }
    socket.send('{"type":"ack"}');
  }));
`;

/** The floors: a `ws` server that either commits each message to SQLite, or broadcasts it, and then acknowledges it. */
export async function bareSwarm(mode: 'commit' | 'broadcast', count) {
  const folder = mkdtempSync(join(tmpdir(), 'amp-profile-bare-'));
  const child = spawn(process.execPath, ['-e', BARE_SERVER, mode, join(folder, 'bare.db')], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const url = `http://127.0.0.1:${Number(await once(child.stdout, 'data'))}`;
  const orbs = await connectAll(Array.from({ length: count }, () => new LightOrb(url)));
  const close = async () => {
    child.kill();
    await once(child, 'exit');
    rmSync(folder, { recursive: true });
  };
  return Object.assign(orbs, { close });
}
