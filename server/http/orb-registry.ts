import type { OrbCaller } from '../accounts/callers.ts';
import type { Services } from '../services.ts';
import { OrbConnection } from '../sync/connection.ts';
import type { OrbThread, Transport } from '../sync/interfaces.ts';

const UPKEEP_MS = 5000;
/** Characters of items that this node keeps open for merging. */
const CACHE_SIZE = 96 * 2 ** 20;

interface Member {
  orb: OrbCaller;
  connection: OrbConnection;
  readyGeneration: number | null;
  dropIfSilent(): void;
}

/** The orbs connected to this node. It keeps them in step with the store, whichever process wrote to it. */
export class Fleet {
  private readonly byThread = new Map<string, Set<Member>>();
  private readonly upkeep = setInterval(() => this.keepUp(), UPKEEP_MS);
  private isRechecking = false;

  constructor(private readonly services: Services) {
    const { store, rooms } = services;
    store.bus.on('owner', ({ threadIds }) =>
      Promise.all(this.members(threadIds).map(({ connection }) => connection.refresh())),
    );
    store.bus.on(
      'sites',
      (moved, fromHere) => fromHere || Promise.all(moved.map(({ profileId, seq }) => rooms.hint(profileId, seq))),
    );
    store.bus.on('awaited', ({ threadId }) => {
      for (const member of this.members([threadId])) member.dropIfSilent();
    });
    store.bus.on('recheck', () => this.recheck());
    store.bus.on('rejoined', async () => {
      await store.presence.forgetThisNode();
      await Promise.all(this.members().map(({ orb }) => this.announce(orb)));
    });
  }

  get size(): number {
    return this.members().length;
  }

  connectionsOf(threadId: string): OrbConnection[] {
    return this.members([threadId]).map(({ connection }) => connection);
  }

  /** Call `leave` when the socket has closed. */
  join(orb: OrbCaller, transport: Transport, dropIfSilent: () => void): { connection: OrbConnection; leave(): void } {
    const { orbs, rooms, report } = this.services;
    const thread: OrbThread = {
      standing: () => orbs.standing(orb),
      hold: (profileId) => orbs.hold(orb, profileId),
      report: async (state) => {
        await orbs.report(orb, state);
        const readyGeneration = state.ready ? state.generation : null;
        if (readyGeneration === member.readyGeneration) return;
        member.readyGeneration = readyGeneration;
        void this.announce(orb);
      },
    };
    const connection = new OrbConnection(rooms, thread, transport, report);
    const member: Member = { orb, connection, readyGeneration: null, dropIfSilent };
    const clones = this.byThread.get(orb.threadId) ?? new Set();
    this.byThread.set(orb.threadId, clones.add(member));
    void this.announce(orb);
    const leave = () => {
      connection.closed();
      clones.delete(member);
      if (clones.size === 0) this.byThread.delete(orb.threadId);
      void this.announce(orb);
    };
    return { connection, leave };
  }

  stop(): void {
    clearInterval(this.upkeep);
  }

  private members(threadIds = [...this.byThread.keys()]): Member[] {
    return threadIds.flatMap((id) => [...(this.byThread.get(id) ?? [])]);
  }

  private async announce({ userId: ownerId, threadId }: OrbCaller): Promise<void> {
    const clones = this.members([threadId]);
    const ready = clones.flatMap(({ readyGeneration }) => readyGeneration ?? []);
    const readyGeneration = ready.length > 0 ? Math.max(...ready) : null;
    const { store, report } = this.services;
    await store.presence.set({ ownerId, threadId, online: clones.length > 0, readyGeneration }).catch(report);
  }

  /** Makes up for hints that were lost or never sent. */
  private async recheck(): Promise<void> {
    if (this.isRechecking) return;
    this.isRechecking = true;
    try {
      const { store, rooms } = this.services;
      const revisions = await store.records.threads.revisions([...this.byThread.keys()]);
      const isStale = ({ orb, connection: { standing } }: Member) =>
        standing && standing.revision !== revisions.get(orb.threadId);
      await Promise.all(
        this.members()
          .filter(isStale)
          .map(({ connection }) => connection.refresh()),
      );
      const { profileIds } = rooms;
      const seqs = await store.sites.seqs(profileIds);
      await Promise.all(profileIds.map((id) => rooms.hint(id, seqs.get(id))));
    } finally {
      this.isRechecking = false;
    }
  }

  private keepUp(): void {
    for (const { connection } of this.members()) if (connection.isHandInOver) void connection.refresh();
    this.services.rooms.trim(CACHE_SIZE);
  }
}
