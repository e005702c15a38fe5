import { Replica } from '../../agent/sync/replica/replica.ts';
import { correctRestored } from '../../agent/sync/replica/restored-records.ts';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { PROTOCOL_VERSION } from '../../shared/protocol/sync.ts';
import { FakeChrome, SITE } from './fake-chrome.ts';

const copy = (value) => JSON.parse(JSON.stringify(value));

/** The real replica between a fake Chrome, a fake disk and a line whose every delivery the test decides. */
export class SimOrb {
  chrome = new FakeChrome();
  disk = new Map();
  replica;
  /** Null while there is no connection. */
  line = null;
  isCut = false;
  isPaused = false;
  /** How to let each request go that Chrome holds, by its ID. */
  heldRequests = new Map();

  constructor(world, name, { renew = false, readOnly = renew, clockAheadMs = 0 } = {}) {
    Object.assign(this, { world, name, readOnly, renew, clockAheadMs, thread: name });
    this.startAgent();
  }

  /** With no `adopt`, a new Chrome process replaces the old one. */
  startAgent({ adopt = false } = {}) {
    const { world } = this;
    const deps = {
      readOnly: this.readOnly,
      renew: this.renew,
      neverSync: new NeverSync(),
      now: () => world.now + this.clockAheadMs,
      newId: () => `${this.name}-${world.nextNumber()}`,
    };
    const stored = [...this.disk].map(([site, { header, keyStates }]) => ({ site, header, keyStates: [...keyStates] }));
    this.replica = new Replica(world.server.profileId, deps, copy(stored));
    if (adopt) {
      this.chrome.events = [];
      this.replica.adopt(this.replica.compare({ items: [...this.chrome.items.values()], covers: () => true }));
    } else {
      this.startChrome();
    }
    this.step();
  }

  killAgent() {
    this.drop();
    this.replica = undefined;
    this.chrome.chromeWrites = [];
  }

  restartChrome() {
    this.startChrome();
    this.step();
  }

  /** It starts on any save that was ever made, however old, and the live records are written over that. */
  startChrome() {
    const hasRecords = this.replica.recordStorageKeys.length > 0;
    const items = this.replica.restart();
    const restored = (hasRecords && this.world.pick(this.world.saves)) || [];
    const { write, remove } = correctRestored(
      restored,
      items.filter(({ kind }) => kind === 'record'),
    );
    this.chrome = new FakeChrome([
      ...items.filter(({ kind }) => kind !== 'record'),
      ...restored.filter((saved) => !remove.includes(saved)),
      ...write,
    ]);
  }

  save() {
    this.world.saves.push([...this.chrome.items.values()].filter(({ kind }) => kind === 'record'));
  }

  /** A copy of the whole machine, as a snapshot makes it. */
  snapshot() {
    return { disk: structuredClone(this.disk), items: [...this.chrome.items.values()], thread: this.thread };
  }

  resume({ disk, items, thread }) {
    this.killAgent();
    Object.assign(this, { disk: structuredClone(disk), chrome: new FakeChrome(items), thread });
    this.startAgent({ adopt: true });
  }

  connect() {
    const line = { up: [{ type: 'hello', protocol: PROTOCOL_VERSION }], down: [] };
    line.socket = this.world.server.accept(this, (text) => line.down.push(JSON.parse(text)));
    this.line = line;
  }

  /** Whatever is on its way, acknowledgements included, is lost. */
  drop() {
    this.line?.socket.close();
    this.line = null;
    this.replica?.disconnect();
  }

  deliverUp() {
    const message = this.line.up.shift();
    this.world.onMessage(this, message);
    this.line.socket.receive(JSON.stringify(message));
  }

  deliverDown() {
    const message = this.line.down.shift();
    if (message.type === 'error') throw new Error(`The server closed ${this.name}'s socket: ${message.message}`);
    message.type === 'assignment' ? this.replica.server.subscribe() : this.replica.receive(message);
    this.step();
  }

  hear() {
    const { writes, cause, chromeWrite, exchange, onHeard, hear } = this.chrome.events.shift();
    if (exchange ?? cause?.exchange) this.replica.note(SITE, exchange ?? cause.exchange);
    onHeard?.();
    hear ? hear(this.replica) : this.replica.observe({ site: SITE, writes, cause });
    if (chromeWrite) this.replica.settle(SITE, [chromeWrite], 'held');
    this.step();
  }

  step() {
    for (const verdict of this.replica.renewals.advance()) this.heldRequests.get(verdict.id)(verdict);
    const chromeWrites = [...this.replica.takeChromeWrites().values()].flat();
    const { messages, retryIn } = this.replica.takeMessages();
    for (const { site, header, keyStates } of copy(this.replica.takeUnstoredSites())) {
      const stored = { header, keyStates: this.disk.get(site)?.keyStates ?? new Map() };
      for (const [key, keyState] of keyStates)
        keyState ? stored.keyStates.set(key, keyState) : stored.keyStates.delete(key);
      this.disk.set(site, stored);
    }
    this.isPaced = retryIn !== undefined;
    this.line?.up.push(...copy(messages));
    this.chrome.chromeWrites.push(
      ...chromeWrites.toSorted((a, b) => Number(b.item.kind === 'cookie') - Number(a.item.kind === 'cookie')),
    );
  }

  /** Everything that could happen next without a fault or a site's doing. */
  get moves() {
    if (!this.replica || this.isPaused) return [];
    return [
      this.chrome.events.length > 0 && (() => this.hear()),
      this.chrome.chromeWrites.length > 0 && (() => this.chrome.obey()),
      this.line?.up.length > 0 && (() => this.deliverUp()),
      this.line?.down.length > 0 && (() => this.deliverDown()),
      !this.line && !this.isCut && (() => this.connect()),
      this.isPaced && (() => this.world.pass(this.world.isBusy ? 5 : 100) ?? this.step()),
    ].filter(Boolean);
  }
}
