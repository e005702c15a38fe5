import { Batcher } from '../../util/batcher.ts';
import { endOfTurn } from '../../util/event-loop.ts';
import { slices } from '../../util/slices.ts';
import type { Engine } from '../engines/engine.ts';
import type { Bus } from './bus.ts';

export interface OrbPresence {
  ownerId: string;
  threadId: string;
  online: boolean;
  /** The generation of the assignment that the orb's Chrome runs with. */
  readyGeneration: number | null;
}

/** Records which orbs are connected to which node. The rows of a dead node are ignored. */
export class Presence {
  private readonly writes = new Batcher(endOfTurn, (batch: OrbPresence[]) => this.write(batch));

  constructor(
    private readonly engine: Engine,
    private readonly bus: Bus,
    private readonly node: string,
  ) {}

  set(orb: OrbPresence): Promise<void> {
    return this.writes.add(orb);
  }

  /** Maps each of these threads that is online to the newest generation that its orb is ready with, or to -1. */
  async of(threadIds: string[]): Promise<Map<string, number>> {
    const live = new Set(await this.engine.liveNodes());
    const online = new Map<string, number>();
    for (const ids of slices(threadIds)) {
      for (const row of await this.engine.db
        .selectFrom('presence')
        .selectAll()
        .where('threadId', 'in', ids)
        .execute()) {
        if (live.has(row.node))
          online.set(row.threadId, Math.max(row.readyGeneration ?? -1, online.get(row.threadId) ?? -1));
      }
    }
    return online;
  }

  async forgetDeadNodes(): Promise<void> {
    const live = [this.node, ...(await this.engine.liveNodes())];
    await this.engine.db.deleteFrom('presence').where('node', 'not in', live).execute();
  }

  async forgetThisNode(): Promise<void> {
    await this.engine.db.deleteFrom('presence').where('node', '=', this.node).execute();
  }

  idle(): Promise<void> {
    return this.writes.idle();
  }

  private async write(batch: OrbPresence[]): Promise<() => void> {
    const { node } = this;
    const latest = [...new Map(batch.map((orb) => [orb.threadId, orb])).values()];
    await this.engine.db.transaction().execute(async (db) => {
      for (const orbs of slices(latest)) {
        const ids = orbs.map(({ threadId }) => threadId);
        await db.deleteFrom('presence').where('node', '=', node).where('threadId', 'in', ids).execute();
        const rows = orbs.flatMap(({ online, threadId, readyGeneration }) =>
          online ? [{ threadId, node, readyGeneration }] : [],
        );
        if (rows.length > 0) await db.insertInto('presence').values(rows).execute();
      }
    });
    for (const userId of new Set(latest.map(({ ownerId }) => ownerId))) {
      void this.bus.publish('owner', { userId, threadIds: [] });
    }
    return () => {};
  }
}
