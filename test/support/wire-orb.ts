import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { WebSocket } from 'ws';
import { observedValue } from '../../shared/model/change.ts';
import { keyOf, siteOf } from '../../shared/model/item.ts';
import { siteOfHost } from '../../shared/model/site.ts';
import { SiteState } from '../../shared/model/site-state.ts';
import { PROTOCOL_VERSION, ServerMessage } from '../../shared/protocol/sync.ts';

export const cookie = (domain, name, value, more = {}) => ({
  kind: 'cookie' as const,
  name,
  value,
  domain,
  path: '/',
  httpOnly: false,
  secure: false,
  ...more,
});

export const entry = (host, name, value) => ({ kind: 'entry' as const, storageKey: `https://${host}/`, name, value });

/** A socket whose messages a test can wait for. */
export class Peer {
  readonly socket: WebSocket;
  readonly inbox = [];
  readonly closed: Promise<number>;
  private readonly waiting = new Set<() => void>();

  constructor(url, headers = {}, protocols = []) {
    this.socket = new WebSocket(url.replace(/^http/, 'ws'), protocols, { headers, maxPayload: 0 });
    this.socket.on('error', () => {});
    this.closed = new Promise((resolve) => this.socket.once('close', resolve));
    const wake = () => {
      for (const check of this.waiting) check();
    };
    this.socket.on('close', wake).on('message', (data, isBinary) => {
      this.take(isBinary ? { type: 'binary', data } : JSON.parse(data.toString()));
      wake();
    });
  }

  protected take(message) {
    this.inbox.push(message);
  }

  async opened() {
    if (this.socket.readyState === WebSocket.CONNECTING) await once(this.socket, 'open');
    return this;
  }

  send(message) {
    this.socket.send(JSON.stringify(message));
  }

  /** Resolves with what `find` gives once that is something; rejects if the socket closes first. */
  until(find) {
    return new Promise((resolve, reject) => {
      const check = () => {
        const found = find();
        if (found) resolve(found);
        else if (this.socket.readyState !== WebSocket.CLOSED) return;
        else reject(new Error(`The socket closed after ${JSON.stringify(this.inbox.at(-1))}`));
        this.waiting.delete(check);
      };
      this.waiting.add(check);
      check();
    });
  }

  /** Takes the first such message out of the inbox. */
  next(type, matches = (_message) => true) {
    return this.until(() => {
      const index = this.inbox.findIndex((message) => message.type === type && matches(message));
      return index >= 0 && this.inbox.splice(index, 1)[0];
    });
  }

  async close() {
    this.socket.terminate();
    await this.closed;
  }
}

/** Speaks the orbs' protocol with no Chrome behind it, and mirrors what the server sends. */
export class WireOrb extends Peer {
  assignment;
  readonly sites = new Map<string, SiteState>();
  readonly versions = new Map<string, string>();
  private unfinished?: string;

  constructor(url, token) {
    super(`${url}/v1/sync`, { authorization: `Bearer ${token}` });
  }

  /** Says hello, and subscribes if the thread has a profile. */
  static async connect(url, token, { subscribe = true } = {}) {
    const orb = await new WireOrb(url, token).opened();
    orb.send({ type: 'hello', protocol: PROTOCOL_VERSION });
    await orb.next('assignment');
    if (subscribe && orb.assignment.profile) await orb.subscribe();
    return orb;
  }

  protected override take(raw) {
    const message = ServerMessage.parse(raw);
    if (message.type === 'assignment') this.assignment = message.assignment;
    if (message.type === 'update') this.apply(message.update);
    for (const { items, more, ...head } of message.type === 'sites' ? message.sites : []) {
      if (this.unfinished !== head.site) this.sites.delete(head.site);
      this.apply({ ...head, put: items, remove: [] });
      this.unfinished = more && head.site;
    }
    if (message.type !== 'clock') super.take(message);
  }

  private apply({ site, version, ...delta }) {
    this.sites.set(site, (this.sites.get(site) ?? new SiteState()).apply(delta));
    this.versions.set(site, version);
  }

  async subscribe() {
    this.send({ type: 'subscribe', profileId: this.assignment.profile.id, have: [...this.versions] });
    await this.next('synced');
  }

  report(holds = this.assignment.profile?.id ?? null, generation = this.assignment.generation) {
    this.send({ type: 'state', generation, holds, ready: true });
  }

  /** A change that sets these items, based on the mirror as it is now. */
  change(items, { remove = [], ...fields } = {}) {
    const site = siteOf([...items, ...remove][0]);
    const state = this.sites.get(site) ?? new SiteState();
    const operation = (key, item) => ({
      key,
      item,
      old: state.items.has(key) ? observedValue(state.items.get(key).item) : null,
    });
    return {
      id: randomUUID(),
      site,
      kind: 'write',
      epoch: state.epoch,
      before: [...state.credentials].map(([key, held]) => [key, observedValue(held.item)]),
      operations: [
        ...items.map((item) => operation(keyOf(item), item)),
        ...remove.map((item) => operation(keyOf(item), null)),
      ],
      ...fields,
    };
  }

  async submit(change, profileId = this.assignment.profile.id) {
    this.send({ type: 'change', profileId, change });
    return (await this.next('ack', ({ id }) => id === change.id)).receipt;
  }

  write(...items) {
    return this.submit(this.change(items));
  }

  signIn(site, value = 'secret') {
    return this.submit(this.change([cookie(site, 'sid', value, { httpOnly: true })], { action: 'login' }));
  }

  /** Reports what a page of this host showed, about the sign-in that the mirror has now. */
  show(host, saw, more = {}) {
    const site = this.sites.get(siteOfHost(host));
    const loginIds = [...(site?.credentials.values() ?? [])].flatMap(({ loginId }) => loginId ?? []);
    const evidence = { host, saw, epoch: site?.epoch ?? 0, loginIds, ...more };
    this.send({ type: 'evidence', profileId: this.assignment.profile.id, evidence });
    return this.next('recorded');
  }

  /** A site's items by name. */
  values(site) {
    return Object.fromEntries(
      [...(this.sites.get(site)?.items.values() ?? [])].map(({ item }) => [item.name, item.value]),
    );
  }
}

/** A new thread on this profile, with its orb connected. */
export async function orbOn(client, profile, fields = {}) {
  const thread = await client.createThread({ profile, ...fields });
  return Object.assign(await WireOrb.connect(client.url, thread.orbToken), { id: thread.id, token: thread.orbToken });
}
