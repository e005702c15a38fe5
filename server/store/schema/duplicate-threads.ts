import { groupBy } from '../../../shared/model/group.ts';
import type { Db, ThreadRow } from './schema.ts';

// Part of the migration to format 2. It works on rows, not through the guard, so that later releases cannot change it.

/**
 * Format 1 let several threads of a user have the same `externalId`. One keeps the ID, and the others keep their orbs,
 * tokens and profiles. If one was shared, all count as shared, since a guest may have reached them all.
 */
export async function separateDuplicateThreads(db: Db): Promise<void> {
  const threads = await db
    .selectFrom('threads')
    .selectAll()
    .where('externalId', 'is not', null)
    .orderBy('createdAt')
    .orderBy('id')
    .execute();
  for (const duplicates of groupBy(threads, ({ ownerId, externalId }) => `${ownerId} ${externalId}`).values()) {
    if (duplicates.length === 1) continue;
    const keeper = await oldestHostThread(db, duplicates);
    const wasShared = duplicates.some(({ exposure }) => exposure === 'shared');
    for (const duplicate of duplicates) {
      const { externalId, title, revision } = duplicate;
      const changes = {
        revision: revision + 1,
        ...(duplicate !== keeper && { externalId: null, formerExternalId: externalId, title: title ?? externalId }),
        ...(wasShared && (await asShared(db, duplicate))),
      };
      await db.updateTable('threads').set(changes).where('id', '=', duplicate.id).execute();
    }
  }
}

/** Prefers a thread that the host created, with a user token or an ID token, to one that an enrol token created. */
async function oldestHostThread(db: Db, duplicates: ThreadRow[]): Promise<ThreadRow | undefined> {
  for (const duplicate of duplicates) {
    if (!duplicate.enrolTokenId) return duplicate;
    const token = await db
      .selectFrom('tokens')
      .select('threadId')
      .where('id', '=', duplicate.enrolTokenId)
      .executeTakeFirst();
    if (token?.threadId) return duplicate;
  }
  return duplicates[0];
}

/** Marks a thread as shared. It leaves a profile without Allow in Multiplayer, after a final upload. */
async function asShared(db: Db, thread: ThreadRow): Promise<Partial<ThreadRow>> {
  const { profileId, assignedId, generation } = thread;
  const profile =
    profileId &&
    (await db.selectFrom('profiles').select('allowMultiplayer').where('id', '=', profileId).executeTakeFirst());
  if (!profile || profile.allowMultiplayer) return { exposure: 'shared' };
  const isWriting = !thread.readOnly && !thread.orbReadOnly;
  const held: { profileId: string }[] = JSON.parse(thread.mayHold);
  const mayHold = held.map((each) => (isWriting && each.profileId === assignedId ? { ...each, handIn: {} } : each));
  return {
    exposure: 'shared',
    profileId: null,
    assignedId: null,
    generation: generation + 1,
    mayHold: JSON.stringify(mayHold),
  };
}
