import type { OrbCaller } from '../accounts/callers.ts';
import type { Services } from '../services.ts';
import { OrbConnection } from '../sync/connection.ts';
import type { OrbThread, Transport } from '../sync/interfaces.ts';

const MAINTENANCE_MS = 5000;
/** How many characters of items this node caches for merging. */
const CACHE_SIZE = 96 * 2 ** 20;

interface ConnectedOrb {
  orb: OrbCaller;
  connection: OrbConnection;
  readyGeneration: number | null;
  dropIfSilent(): void;
}

/** The orbs connected to this node. Passes them the changes that any node or command makes in the store. */
export class OrbRegistry {
  private readonly byThread = new Map<string, Set<ConnectedOrb>>();
  private readonly maintenanceTimer = setInterval(() => this.maintain(), MAINTENANCE_MS);
  private isRechecking = false;

  constructor(private readonly services: Services) {
    const { store, rooms } = services;
    store.bus.on('owner', ({ threadIds }) =>
      Promise.all(this.connectedOrbs(threadIds).map(({ connection }) => connection.refresh())),
    );
    store.bus.on(
      'sites',
      (moved, fromHere) =>
        fromHere || Promise.all(moved.map(({ profileId, seq }) => rooms.refreshIfBehind(profileId, seq))),
    );
    store.bus.on('awaited', ({ threadId }) => {
      for (const connected of this.connectedOrbs([threadId])) connected.dropIfSilent();
    });
    store.bus.on('recheck', () => this.recheck());
    store.bus.on('rejoined', async () => {
      await store.presence.forgetThisNode();
      await Promise.all(this.connectedOrbs().map(({ orb }) => this.publishPresence(orb)));
    });
  }

  get size(): number {
    return this.connectedOrbs().length;
  }

  connectionsOf(threadId: string): OrbConnection[] {
    return this.connectedOrbs([threadId]).map(({ connection }) => connection);
  }

  /** Call `leave` when the socket has closed. */
  join(orb: OrbCaller, transport: Transport, dropIfSilent: () => void): { connection: OrbConnection; leave(): void } {
    const { orbs, rooms, reportError } = this.services;
    const thread: OrbThread = {
      currentAccess: () => orbs.currentAccess(orb),
      recordMayHold: (profileId) => orbs.recordMayHold(orb, profileId),
      reportState: async (state) => {
        await orbs.reportState(orb, state);
        const readyGeneration = state.ready ? state.generation : null;
        if (readyGeneration === connected.readyGeneration) return;
        connected.readyGeneration = readyGeneration;
        void this.publishPresence(orb);
      },
    };
    const connection = new OrbConnection(rooms, thread, transport, reportError);
    const connected: ConnectedOrb = { orb, connection, readyGeneration: null, dropIfSilent };
    const clones = this.byThread.get(orb.threadId) ?? new Set();
    this.byThread.set(orb.threadId, clones.add(connected));
    void this.publishPresence(orb);
    const leave = () => {
      connection.closed();
      clones.delete(connected);
      if (clones.size === 0) this.byThread.delete(orb.threadId);
      void this.publishPresence(orb);
    };
    return { connection, leave };
  }

  stop(): void {
    clearInterval(this.maintenanceTimer);
  }

  private connectedOrbs(threadIds = [...this.byThread.keys()]): ConnectedOrb[] {
    return threadIds.flatMap((id) => [...(this.byThread.get(id) ?? [])]);
  }

  private async publishPresence({ userId: ownerId, threadId }: OrbCaller): Promise<void> {
    const clones = this.connectedOrbs([threadId]);
    const ready = clones.flatMap(({ readyGeneration }) => readyGeneration ?? []);
    const readyGeneration = ready.length > 0 ? Math.max(...ready) : null;
    const { store, reportError } = this.services;
    await store.presence.set({ ownerId, threadId, online: clones.length > 0, readyGeneration }).catch(reportError);
  }

  /** Compares each connection and room with the database, in case a bus event was lost. */
  private async recheck(): Promise<void> {
    if (this.isRechecking) return;
    this.isRechecking = true;
    try {
      const { store, rooms } = this.services;
      const revisions = await store.tables.threads.revisions([...this.byThread.keys()]);
      const isStale = ({ orb, connection: { access } }: ConnectedOrb) =>
        access && access.revision !== revisions.get(orb.threadId);
      await Promise.all(
        this.connectedOrbs()
          .filter(isStale)
          .map(({ connection }) => connection.refresh()),
      );
      const { profileIds } = rooms;
      const seqs = await store.sites.seqs(profileIds);
      await Promise.all(profileIds.map((id) => rooms.refreshIfBehind(id, seqs.get(id))));
    } finally {
      this.isRechecking = false;
    }
  }

  private maintain(): void {
    for (const { connection } of this.connectedOrbs()) if (connection.isFinalUploadOver) void connection.refresh();
    this.services.rooms.trim(CACHE_SIZE);
  }
}
