import { sql } from 'kysely';
import { keyOf } from '../../shared/model/item.ts';
import type { SecretKey } from '../crypto/secret-key.ts';
import type { Commit } from '../sync/ports.ts';
import { activityRow, appendActivity } from './activity.ts';
import { type Engine, slices } from './engine.ts';
import type { Queries, Tables } from './schema.ts';

/** Where each kind of record belongs. */
export const place = {
  site: (siteHash: string) => `site ${siteHash}`,
  item: (siteHash: string, keyHash: string) => `item ${siteHash} ${keyHash}`,
  receipts: (siteHash: string, threadId: string) => `receipts ${siteHash} ${threadId}`,
};

export interface SealedCommit {
  commit: Commit;
  sites: Tables['sites'][];
  items: Tables['items'][];
  /** Without `keyHashes`, all of the site's items. */
  removed: { profileId: string; siteHash: string; keyHashes?: string[] }[];
  receipts: Tables['receipts'][];
  activity: Tables['activity'][];
}

export function sealCommit(key: SecretKey, commit: Commit): SealedCommit {
  const { profileId } = commit;
  const activity = commit.activity.map((entry) => activityRow(key, profileId, entry));
  const rows: SealedCommit = { commit, sites: [], items: [], removed: [], receipts: [], activity };
  const siteHashes = new Map<string, string>();
  for (const { head, put, remove } of commit.sites) {
    const siteHash = key.lookup(head.site);
    siteHashes.set(head.site, siteHash);
    rows.sites.push({ profileId, siteHash, seq: commit.seq + 1, sealed: key.sealJson(head, place.site(siteHash)) });
    for (const held of put) {
      const keyHash = key.lookup(keyOf(held.item));
      rows.items.push({ profileId, siteHash, keyHash, sealed: key.sealJson(held, place.item(siteHash, keyHash)) });
    }
    for (const keys of slices(remove)) {
      rows.removed.push({ profileId, siteHash, keyHashes: keys.map((name) => key.lookup(name)) });
    }
  }
  for (const { site, threadId, kept } of commit.receipts) {
    const siteHash = siteHashes.get(site) ?? key.lookup(site);
    rows.receipts.push({
      profileId,
      threadId,
      siteHash,
      sealed: key.sealJson(kept, place.receipts(siteHash, threadId)),
    });
  }
  return rows;
}

/** Writes, in one transaction, those commits whose profile is still where they found it, and returns them. */
export function writeCommits(engine: Engine, batch: SealedCommit[]): Promise<Set<SealedCommit>> {
  return engine.db.transaction().execute(async (db) => {
    const accepted = await claim(engine, db, batch);
    for (const { profileId, siteHash, keyHashes } of accepted.flatMap(({ removed }) => removed)) {
      const ofSite = db.deleteFrom('items').where('profileId', '=', profileId).where('siteHash', '=', siteHash);
      await (keyHashes ? ofSite.where('keyHash', 'in', keyHashes) : ofSite).execute();
    }
    await upsert(db, 'sites', ['profileId', 'siteHash'], accepted);
    await upsert(db, 'items', ['profileId', 'siteHash', 'keyHash'], accepted);
    await upsert(db, 'receipts', ['profileId', 'threadId', 'siteHash'], accepted);
    await appendActivity(
      db,
      accepted.flatMap(({ activity }) => activity),
    );
    return new Set(accepted);
  });
}

/** Locks in the order of the IDs, so that two nodes cannot deadlock. */
async function claim(engine: Engine, db: Queries, batch: SealedCommit[]): Promise<SealedCommit[]> {
  const seqs = new Map<string, number>();
  for (const ids of slices(batch.map(({ commit }) => commit.profileId).sort())) {
    const query = db.selectFrom('profiles').select(['id', 'seq']).where('id', 'in', ids).orderBy('id');
    for (const { id, seq } of await engine.locking(query).execute()) seqs.set(id, seq);
  }
  const accepted = batch.filter(
    ({ commit }) => seqs.get(commit.profileId) === commit.seq && seqs.delete(commit.profileId),
  );
  for (const ids of slices(accepted.map(({ commit }) => commit.profileId))) {
    await db
      .updateTable('profiles')
      .set((row) => ({ seq: row('seq', '+', 1) }))
      .where('id', 'in', ids)
      .execute();
  }
  return accepted;
}

async function upsert(
  db: Queries,
  table: 'sites' | 'items' | 'receipts',
  key: ('profileId' | 'siteHash' | 'keyHash' | 'threadId')[],
  commits: SealedCommit[],
): Promise<void> {
  for (const rows of slices(commits.flatMap((commit): Tables[typeof table][] => commit[table]))) {
    await db
      .insertInto(table)
      .values(rows)
      .onConflict((conflict) =>
        conflict.columns(key).doUpdateSet({
          sealed: sql<Buffer>`excluded.sealed`,
          ...(table === 'sites' && { seq: sql<number>`excluded.seq` }),
        }),
      )
      .execute();
  }
}
