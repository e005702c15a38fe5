import type { SelectQueryBuilder } from 'kysely';
import { PART_SIZE } from '../../../shared/model/limits.ts';
import type { StoredItem } from '../../../shared/model/site-state.ts';
import { randomName } from '../../crypto/ids.ts';
import { DamagedDataError, type SecretKey } from '../../crypto/secret-key.ts';
import type { Commit, ProfileHead, SiteHead, SiteStore, StoredReceipt, StoredSite } from '../../sync/interfaces.ts';
import { Batcher } from '../../util/batcher.ts';
import { endOfTick, endOfTurn } from '../../util/event-loop.ts';
import { slices } from '../../util/slices.ts';
import { yieldAfterBytes } from '../../util/yield-after-bytes.ts';
import type { Bus } from '../cluster/bus.ts';
import type { Engine } from '../engines/engine.ts';
import type { Schema } from '../schema/schema.ts';
import type { Keyring } from './keyring.ts';
import { openNeverSync } from './profiles.ts';
import { aad, type SealedCommit, sealCommit, writeCommits } from './site-writer.ts';

const HEADS_PER_PAGE = 1000;
const SWEEP_RETRY_MS = 3_600_000;

/** Stores live items, one encrypted row each, so that the cost of a change does not depend on its site's size. */
export class SqlSiteStore implements SiteStore {
  onWritten?: (commits: number, ms: number) => void;
  /** Group commit. The rooms have already waited for `endOfTurn`, so their commits all arrive in one tick. */
  private readonly commits = new Batcher(endOfTick, (batch: SealedCommit[]) => this.write(batch));

  constructor(
    private readonly engine: Engine,
    private readonly keyring: Keyring,
    private readonly bus: Bus,
    private readonly operatorNeverSync: readonly string[],
  ) {}

  async head(profileId: string, since: number): Promise<ProfileHead | undefined> {
    const { db } = this.engine;
    const query = db.selectFrom('profiles').select(['id', 'seq', 'sealedNeverSync']).where('id', '=', profileId);
    const profile = await query.executeTakeFirst();
    if (!profile) return undefined;
    const neverSync = [...this.operatorNeverSync, ...(await openNeverSync(this.keyring, profile))];
    const ofProfile = db.selectFrom('sites').where('profileId', '=', profileId);
    const siteCount = async () =>
      Number((await ofProfile.select((row) => row.fn.countAll().as('count')).executeTakeFirst())?.count);
    const head: ProfileHead = { seq: profile.seq, neverSync, sites: [], siteCount };
    if (profile.seq <= since) return head;
    // A site read here may be newer than `seq`. It is then read again next time, which does no harm.
    const key = await this.keyring.of(profileId);
    const changed = ofProfile.where('seq', '>', since).select(['siteHash', 'sealed']);
    for await (const rows of inPages(changed, HEADS_PER_PAGE))
      head.sites.push(...rows.map((row) => openHead(key, row)));
    return head;
  }

  async profilesToSweep(now: number): Promise<string[]> {
    const due = this.engine.db.selectFrom('sites').where('sweepAt', '<=', now);
    // A fork that is still being filled has no owner.
    const owned = this.engine.db.selectFrom('profiles').select('id').where('ownerId', 'is not', null);
    return (await owned.where('id', 'in', due.select('profileId')).execute()).map(({ id }) => id);
  }

  async *sitesToSweep(profileId: string, now: number, atOnce: number): AsyncGenerator<string[]> {
    const key = await this.keyring.of(profileId);
    const due = this.engine.db.selectFrom('sites').where('profileId', '=', profileId).where('sweepAt', '<=', now);
    for await (const rows of inPages(due.select(['siteHash', 'sealed']), atOnce))
      yield rows.map((row) => openHead(key, row).site);
  }

  /** Delays the sweep of an unreadable site, which would otherwise be retried every few seconds. */
  async postponeSweep(profileId: string, site: string): Promise<void> {
    const siteHash = (await this.keyring.of(profileId)).lookupHash(site);
    const update = this.engine.db.updateTable('sites').set({ sweepAt: Date.now() + SWEEP_RETRY_MS });
    await update.where('profileId', '=', profileId).where('siteHash', '=', siteHash).execute();
  }

  async read(profileId: string, sites: string[]): Promise<StoredSite[]> {
    const key = await this.keyring.of(profileId);
    const found: StoredSite[] = [];
    for (const hashes of slices(sites.map((site) => key.lookupHash(site)))) {
      const [heads, items] = await this.engine.snapshot(async (db) => {
        const from = (table: 'sites' | 'items') =>
          db.selectFrom(table).where('profileId', '=', profileId).where('siteHash', 'in', hashes);
        return [
          await from('sites').select(['siteHash', 'sealed']).execute(),
          await from('items').select(['siteHash', 'keyHash', 'sealed']).execute(),
        ] as const;
      });
      const bySite = new Map(heads.map(({ siteHash }) => [siteHash, [] as typeof items]));
      for (const row of items.splice(0)) bySite.get(row.siteHash)?.push(row);
      for (const row of heads) found.push(await openSite(key, openHead(key, row), bySite.get(row.siteHash) ?? []));
    }
    return found;
  }

  async receipts(profileId: string, site: string, threadId: string): Promise<StoredReceipt[]> {
    const key = await this.keyring.of(profileId);
    const siteHash = key.lookupHash(site);
    const row = await this.engine.db
      .selectFrom('receipts')
      .select('sealed')
      .where((row) => row.and({ profileId, threadId, siteHash }))
      .executeTakeFirst();
    return row ? key.openJson(row.sealed, aad.receipts(siteHash, threadId)) : [];
  }

  async commit(commit: Commit): Promise<boolean> {
    return this.commits.add(sealCommit(await this.keyring.of(commit.profileId), commit));
  }

  /** Empties a large or damaged site without reading its items. It counts as a sign-out. */
  async discard(profileId: string, site: string): Promise<void> {
    const key = await this.keyring.of(profileId);
    for (let isDone = false; !isDone;) {
      const { seq = 0, sites = [] } = (await this.head(profileId, -1)) ?? {};
      const old = sites.find((head) => head.site === site);
      if (!old) return;
      const emptied = { version: randomName(), size: 0, count: 0, signedInUntil: 0, updatedAt: Date.now() };
      const written = [
        { head: { site, epoch: old.epoch + 1, ...emptied }, put: [], remove: [], removeAll: true as const },
      ];
      const rows = sealCommit(key, { profileId, seq, sites: written, receipts: [], activity: [], notable: true });
      isDone = await this.commits.add(rows);
    }
  }

  /** Returns the current `seq` of each of these profiles that still exists. */
  async seqs(profileIds: string[]): Promise<Map<string, number>> {
    const seqs = new Map<string, number>();
    for (const ids of slices(profileIds)) {
      const rows = await this.engine.db.selectFrom('profiles').select(['id', 'seq']).where('id', 'in', ids).execute();
      for (const { id, seq } of rows) seqs.set(id, seq);
    }
    return seqs;
  }

  idle(): Promise<void> {
    return this.commits.idle();
  }

  private async write(batch: SealedCommit[]): Promise<(commit: SealedCommit) => boolean> {
    const began = performance.now();
    const written = await writeCommits(this.engine, batch);
    this.onWritten?.(written.size, performance.now() - began);
    const moved = [...written].map(({ commit: { profileId, seq, notable } }) => ({ profileId, seq: seq + 1, notable }));
    if (moved.length > 0) void this.bus.publish('sites', moved);
    return (commit) => written.has(commit);
  }
}

type HeadRow = { siteHash: string; sealed: Buffer };

/** SQLite is synchronous, so this yields to the event loop between pages. */
async function* inPages(query: SelectQueryBuilder<Schema, 'sites', HeadRow>, size: number): AsyncGenerator<HeadRow[]> {
  for (let after: string | undefined = ''; after !== undefined;) {
    const rows: HeadRow[] = await query.where('siteHash', '>', after).orderBy('siteHash').limit(size).execute();
    yield rows;
    after = rows[size - 1]?.siteHash;
    if (after) await endOfTurn();
  }
}

function openHead(key: SecretKey, row: HeadRow): SiteHead {
  return key.openJson(row.sealed, aad.site(row.siteHash));
}

async function openSite(key: SecretKey, head: SiteHead, rows: { siteHash: string; keyHash: string; sealed: Buffer }[]) {
  try {
    const items: StoredItem[] = [];
    // Release each row once it is decrypted, so that a large site is not in memory twice.
    for (let row = rows.reverse().pop(); row; row = rows.pop()) {
      if (head.size > PART_SIZE) await yieldAfterBytes(row.sealed.length);
      items.push(key.openJson(row.sealed, aad.item(row.siteHash, row.keyHash)));
    }
    // A damaged index can hide rows, which decryption would not notice.
    if (items.length === head.count) return { head, items };
  } catch (error) {
    if (!(error instanceof DamagedDataError)) throw error;
  }
  throw new DamagedDataError(`What the profile holds of ${head.site}`, 'forget that site, or restore a backup');
}
