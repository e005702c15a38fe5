import { OrbConnection } from '../../server/sync/connection.ts';
import { SyncRooms } from '../../server/sync/rooms.ts';
import { keyOf } from '../../shared/model/item.ts';
import { SITE } from './fake-chrome.ts';

/** The real rooms and connections on a store in memory. A commit lands, and is then confirmed, when the test says. */
export class SimServer {
  profileId = 'prf_1';
  disk = { seq: 0, sites: new Map(), receipts: new Map() };
  onMerged = () => {};
  #steps = [];
  #rooms;
  #changes = new Map();

  constructor(world) {
    this.world = world;
    this.#start();
  }

  get values() {
    const held = [...(this.disk.sites.get(SITE)?.items.values() ?? [])];
    return Object.fromEntries(held.map(({ item }) => [item.name, item.value]).sort());
  }

  get moves() {
    return this.#steps.length > 0 ? [() => this.#steps.shift()()] : [];
  }

  /** The server uses only promises, so one turn of the event loop lets it finish all that it can. */
  idle() {
    return new Promise(setImmediate);
  }

  accept(orb, deliver) {
    const assignment = {
      threadId: orb.thread,
      generation: 1,
      profile: { id: this.profileId, name: 'Work' },
      readOnly: orb.readOnly,
      renew: orb.renew,
      neverSync: [],
      handIn: [],
    };
    const currentAccess = async () => ({
      revision: 1,
      assignment,
      isMayHoldRecorded: true,
      renewalsOnly: orb.renew ? [this.profileId] : [],
    });
    const transport = { send: deliver, buffered: 0, drained: async () => {}, close: () => {} };
    const connection = new OrbConnection(
      this.#rooms,
      { currentAccess, recordMayHold: currentAccess, reportState: async () => {} },
      transport,
    );
    const receive = (text) => {
      const { change } = JSON.parse(text);
      if (change) this.#changes.set(change.id, change);
      connection.receive(text);
    };
    return { receive, close: () => connection.closed() };
  }

  crash() {
    this.#steps = [];
    for (const orb of this.world.orbs) orb.drop();
    this.#start();
  }

  backup() {
    return structuredClone(this.disk);
  }

  restore(backup) {
    this.disk = structuredClone(backup);
    this.crash();
  }

  #start() {
    const store = {
      head: async (_profileId, since) => {
        const written = [...this.disk.sites.values()].filter(({ seq }) => seq > since);
        return {
          seq: this.disk.seq,
          neverSync: [],
          sites: written.map(({ head }) => head),
          siteCount: async () => this.disk.sites.size,
        };
      },
      read: async (_profileId, sites) =>
        sites
          .flatMap((site) => this.disk.sites.get(site) ?? [])
          .map(({ head, items }) => ({ head, items: [...items.values()] })),
      receipts: async (_profileId, site, threadId) => this.disk.receipts.get(`${threadId} ${site}`) ?? [],
      commit: (commit) =>
        new Promise((confirm) => {
          const land = () => {
            const isCurrent = commit.seq === this.disk.seq;
            if (isCurrent) this.#write(commit);
            this.#steps.unshift(() => confirm(isCurrent));
          };
          this.#steps.push(land);
        }),
    };
    this.#rooms = new SyncRooms({
      store,
      now: () => this.world.now,
      newId: () => `v${this.world.nextNumber()}`,
      afterPendingInput: async () => {},
    });
  }

  #write({ sites, receipts }) {
    const seq = ++this.disk.seq;
    for (const { head, put, remove } of sites) {
      const items = this.disk.sites.get(head.site)?.items ?? new Map();
      for (const key of remove) items.delete(key);
      for (const held of put) items.set(keyOf(held.item), held);
      this.disk.sites.set(head.site, { head, items, seq });
    }
    for (const { site, threadId, history } of receipts) this.disk.receipts.set(`${threadId} ${site}`, history);
    this.onMerged(
      receipts.flatMap(({ history }) => history.map(([id]) => this.#changes.get(id))),
      this.values,
    );
  }
}
