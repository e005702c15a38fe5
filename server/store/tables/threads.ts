import { slices } from '../../util/slices.ts';
import type { Db, ThreadRow } from '../schema/schema.ts';
import type { ThreadState } from '../schema/thread-state.ts';

export type ThreadRecord = Omit<ThreadRow, 'mayHold'> & ThreadState;

const fromRow = (row: ThreadRow): ThreadRecord => ({ ...row, mayHold: JSON.parse(row.mayHold) });
const toRow = (thread: ThreadRecord): ThreadRow => ({ ...thread, mayHold: JSON.stringify(thread.mayHold) });

export class ThreadTable {
  /** The IDs of the threads that were written through this object, whose orbs must be notified. */
  readonly written = new Set<string>();

  constructor(private readonly db: Db) {}

  async find(ownerId: string, id: string): Promise<ThreadRecord | undefined> {
    const row = await this.all.where('id', '=', id).where('ownerId', '=', ownerId).executeTakeFirst();
    return row && fromRow(row);
  }

  /** Newest first. */
  async where(
    match: { ownerId: string; externalId?: string } | { enrolTokenId: string } | { temporary: true },
  ): Promise<ThreadRecord[]> {
    const query = this.all.where((row) => row.and(match)).orderBy('createdAt', 'desc');
    return (await query.execute()).map(fromRow);
  }

  /** Returns the threads that have chosen the profile or whose orb may hold it. */
  async referringTo(ownerId: string, profileId: string): Promise<ThreadRecord[]> {
    const query = this.all
      .where('ownerId', '=', ownerId)
      .where((row) => row('profileId', '=', profileId).or('mayHold', 'like', `%${profileId}%`));
    return (await query.execute()).map(fromRow);
  }

  /** Returns the thread with this `externalId`, and any that had it too in format 1. */
  async ofHostThread(ownerId: string, externalId: string): Promise<ThreadRecord[]> {
    const query = this.all
      .where('ownerId', '=', ownerId)
      .where((row) => row('externalId', '=', externalId).or('formerExternalId', '=', externalId));
    return (await query.execute()).map(fromRow);
  }

  async countLive(ownerId: string): Promise<number> {
    const query = this.db.selectFrom('threads').select((row) => row.fn.countAll<number>().as('count'));
    return (await query.where('ownerId', '=', ownerId).where('archived', '=', false).executeTakeFirstOrThrow()).count;
  }

  async anySharedFrom(enrolTokenId: string): Promise<boolean> {
    const query = this.all.where('enrolTokenId', '=', enrolTokenId).where('exposure', '=', 'shared');
    return !!(await query.limit(1).executeTakeFirst());
  }

  async revisions(threadIds: string[]): Promise<Map<string, number>> {
    const revisions = new Map<string, number>();
    for (const ids of slices(threadIds)) {
      const rows = await this.db.selectFrom('threads').select(['id', 'revision']).where('id', 'in', ids).execute();
      for (const { id, revision } of rows) revisions.set(id, revision);
    }
    return revisions;
  }

  async insert(thread: ThreadRecord): Promise<void> {
    await this.db.insertInto('threads').values(toRow(thread)).execute();
  }

  /** Also raises the revision, so saving an unchanged thread makes its orb reload its profile and token. */
  async save(thread: ThreadRecord): Promise<ThreadRecord> {
    const saved = { ...thread, revision: thread.revision + 1 };
    const { id, ownerId: _, ...row } = toRow(saved);
    await this.db.updateTable('threads').set(row).where('id', '=', id).execute();
    this.written.add(id);
    return saved;
  }

  async delete({ id, ownerId }: ThreadRecord): Promise<void> {
    const profiles = this.db.selectFrom('profiles').select('id').where('ownerId', '=', ownerId);
    await this.db.deleteFrom('receipts').where('profileId', 'in', profiles).where('threadId', '=', id).execute();
    await this.db.deleteFrom('threads').where('id', '=', id).execute();
    this.written.add(id);
  }

  private get all() {
    return this.db.selectFrom('threads').selectAll();
  }
}
