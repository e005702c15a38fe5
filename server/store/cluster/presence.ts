import { Batcher } from '../../util/batcher.ts';
import { endOfTurn } from '../../util/event-loop.ts';
import { slices } from '../../util/slices.ts';
import type { Engine } from '../engines/engine.ts';
import type { Bus } from './bus.ts';

export interface OrbPresence {
  ownerId: string;
  threadId: string;
  online: boolean;
  /** The generation with which its Chrome runs. */
  readyGeneration: number | null;
}

/** Which orbs are connected to which node. The rows of a node that has died do not count. */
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

  /** For each of the threads that is online, the newest generation that it is ready with. */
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
