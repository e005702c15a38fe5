import { CompiledQuery, sql } from 'kysely';
import { keyOf } from '../../../shared/model/item.ts';
import type { SecretKey } from '../../crypto/secret-key.ts';
import { type Commit, sweepTimeOf } from '../../sync/interfaces.ts';
import { slices } from '../../util/slices.ts';
import type { Engine } from '../engines/engine.ts';
import type { Db, Schema } from '../schema/schema.ts';
import { activityRow, appendActivity } from './activity.ts';

/** The associated data of each kind of record, which binds its ciphertext to its row. */
export const aad = {
  site: (siteHash: string) => `site ${siteHash}`,
  item: (siteHash: string, keyHash: string) => `item ${siteHash} ${keyHash}`,
  receipts: (siteHash: string, threadId: string) => `receipts ${siteHash} ${threadId}`,
};

/** `sweepAt` is stored unencrypted, so it is rounded up to hide a cookie's exact expiry. */
const SWEEP_STEP_MS = 10_000;

export interface SealedCommit {
  commit: Commit;
  sites: Schema['sites'][];
  items: Schema['items'][];
  /** An element without `keyHashes` removes all of the site's items. */
  removed: { profileId: string; siteHash: string; keyHashes?: string[] }[];
  dropped: string[];
  receipts: Schema['receipts'][];
  activity: Schema['activity'][];
}

export function sealCommit(key: SecretKey, commit: Commit): SealedCommit {
  const { profileId } = commit;
  const activity = commit.activity.map((entry) => activityRow(key, profileId, entry));
  const dropped = (commit.dropped ?? []).map((site) => key.lookupHash(site));
  const rows: SealedCommit = { commit, sites: [], items: [], removed: [], dropped, receipts: [], activity };
  const siteHashes = new Map<string, string>();
  for (const { head, put, remove, removeAll } of commit.sites) {
    const siteHash = key.lookupHash(head.site);
    siteHashes.set(head.site, siteHash);
    const due = sweepTimeOf(head);
    const sweepAt =
      due === undefined ? null : Math.min(Math.ceil(due / SWEEP_STEP_MS) * SWEEP_STEP_MS, Number.MAX_SAFE_INTEGER);
    if (removeAll) rows.removed.push({ profileId, siteHash });
    rows.sites.push({
      profileId,
      siteHash,
      seq: commit.seq + 1,
      sweepAt,
      sealed: key.sealJson(head, aad.site(siteHash)),
    });
    for (const stored of put) {
      const keyHash = key.lookupHash(keyOf(stored.item));
      rows.items.push({ profileId, siteHash, keyHash, sealed: key.sealJson(stored, aad.item(siteHash, keyHash)) });
    }
    for (const keys of slices(remove)) {
      rows.removed.push({ profileId, siteHash, keyHashes: keys.map((name) => key.lookupHash(name)) });
    }
  }
  for (const { site, threadId, history } of commit.receipts) {
    const siteHash = siteHashes.get(site) ?? key.lookupHash(site);
    rows.receipts.push({
      profileId,
      threadId,
      siteHash,
      sealed: key.sealJson(history, aad.receipts(siteHash, threadId)),
    });
  }
  return rows;
}

/** In one transaction, writes each commit whose profile is still at the commit's `seq`. Returns those commits. */
export function writeCommits(engine: Engine, batch: SealedCommit[]): Promise<Set<SealedCommit>> {
  return engine.db.transaction().execute(async (db) => {
    const accepted = await lockAndAdvanceSeqs(engine, db, batch);
    for (const { profileId, siteHash, keyHashes } of accepted.flatMap(({ removed }) => removed)) {
      const ofSite = db.deleteFrom('items').where('profileId', '=', profileId).where('siteHash', '=', siteHash);
      await (keyHashes ? ofSite.where('keyHash', 'in', keyHashes) : ofSite).execute();
    }
    for (const { commit, dropped } of accepted) {
      for (const hashes of slices(dropped)) {
        for (const table of ['sites', 'items', 'receipts'] as const)
          await db
            .deleteFrom(table)
            .where('profileId', '=', commit.profileId)
            .where('siteHash', 'in', hashes)
            .execute();
      }
    }
    for (const table of ['sites', 'items', 'receipts'] as const) await upsert(engine, db, table, accepted);
    await appendActivity(
      db,
      accepted.flatMap(({ activity }) => activity),
    );
    return new Set(accepted);
  });
}

/** Locks the profiles in the order of their IDs, so that two nodes cannot deadlock. */
async function lockAndAdvanceSeqs(engine: Engine, db: Db, batch: SealedCommit[]): Promise<SealedCommit[]> {
  const seqs = new Map<string, number>();
  for (const ids of slices(batch.map(({ commit }) => commit.profileId).sort())) {
    const query = db.selectFrom('profiles').select(['id', 'seq']).where('id', 'in', ids).orderBy('id');
    for (const { id, seq } of await engine.forUpdate(query).execute()) seqs.set(id, seq);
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

/** The columns of each table's primary key, and those that a later commit replaces. */
const COLUMNS = {
  sites: { key: ['profileId', 'siteHash'], replaced: ['seq', 'sweepAt', 'sealed'] },
  items: { key: ['profileId', 'siteHash', 'keyHash'], replaced: ['sealed'] },
  receipts: { key: ['profileId', 'threadId', 'siteHash'], replaced: ['sealed'] },
} as const;

/** Building a statement costs more than running it, so there are only a few sizes, and each is built once. */
const ROWS_PER_STATEMENT = [128, 32, 8, 4, 2, 1];
const statements = new Map<string, string>();

async function upsert(engine: Engine, db: Db, table: keyof typeof COLUMNS, commits: SealedCommit[]): Promise<void> {
  const { key, replaced } = COLUMNS[table];
  const columns = [...key, ...replaced];
  const build = (size: number) => {
    const row = sql`(${sql.join(columns.map(() => sql.val(null)))})`;
    const names = (list: readonly string[]) => sql.join(list.map((name) => sql.id(name)));
    const updates = sql.join(replaced.map((name) => sql`${sql.id(name)} = excluded.${sql.id(name)}`));
    return sql`insert into ${sql.table(table)} (${names(columns)}) values ${sql.join(Array(size).fill(row))}
      on conflict (${names(key)}) do update set ${updates}`.compile(db).sql;
  };
  const values: unknown[] = [];
  for (const commit of commits) {
    for (const row of commit[table] as Record<string, unknown>[])
      for (const column of columns) values.push(row[column]);
  }
  let start = 0;
  for (const size of ROWS_PER_STATEMENT) {
    for (const length = size * columns.length; start + length <= values.length; start += length) {
      const shape = `${engine.kind} ${table} ${size}`;
      const statement = statements.get(shape) ?? build(size);
      statements.set(shape, statement);
      await db.executeQuery(CompiledQuery.raw(statement, values.slice(start, start + length)));
    }
  }
}
