import type { Held } from '../../shared/merge/site-state.ts';
import { randomName } from '../crypto/ids.ts';
import { Damaged, type SecretKey } from '../crypto/secret-key.ts';
import type { Commit, KeptReceipt, ProfileHead, SiteHead, SiteStore, StoredSite } from '../sync/ports.ts';
import { endOfTick } from '../turns.ts';
import { Batcher } from './batcher.ts';
import type { Bus } from './bus.ts';
import { type Engine, slices } from './engine.ts';
import type { Keyring } from './keyring.ts';
import { openNeverSync } from './profiles.ts';
import { place, type SealedCommit, sealCommit, writeCommits } from './site-writer.ts';

/** What syncs live, with a sealed row for each item, so that a change costs nothing for the rest of its site. */
export class SqlSiteStore implements SiteStore {
  onWritten?: (commits: number, ms: number) => void;
  /** The rooms have waited for the end of the turn already, and all of them commit in one tick. */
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
    if (profile.seq === since) return { seq: since, neverSync, sites: [] };
    // A site read here may be newer than `seq`. It is then read again next time, which does no harm.
    const key = await this.keyring.of(profileId);
    const changed = db.selectFrom('sites').where('profileId', '=', profileId).where('seq', '>', since);
    const rows = await changed.select(['siteHash', 'sealed']).execute();
    return { seq: profile.seq, neverSync, sites: rows.map((row) => openHead(key, row)) };
  }

  async read(profileId: string, sites: string[]): Promise<StoredSite[]> {
    const key = await this.keyring.of(profileId);
    const found: StoredSite[] = [];
    for (const hashes of slices(sites.map((site) => key.lookup(site)))) {
      const [heads, items] = await this.engine.snapshot(async (db) => {
        const from = (table: 'sites' | 'items') =>
          db.selectFrom(table).where('profileId', '=', profileId).where('siteHash', 'in', hashes);
        return [
          await from('sites').select(['siteHash', 'sealed']).execute(),
          await from('items').select(['siteHash', 'keyHash', 'sealed']).execute(),
        ] as const;
      });
      const bySite = new Map(heads.map(({ siteHash }) => [siteHash, [] as typeof items]));
      for (const row of items) bySite.get(row.siteHash)?.push(row);
      for (const row of heads) found.push(openSite(key, openHead(key, row), bySite.get(row.siteHash) ?? []));
    }
    return found;
  }

  async receipts(profileId: string, site: string, threadId: string): Promise<KeptReceipt[]> {
    const key = await this.keyring.of(profileId);
    const siteHash = key.lookup(site);
    const row = await this.engine.db
      .selectFrom('receipts')
      .select('sealed')
      .where((row) => row.and({ profileId, threadId, siteHash }))
      .executeTakeFirst();
    return row ? key.openJson(row.sealed, place.receipts(siteHash, threadId)) : [];
  }

  async commit(commit: Commit): Promise<boolean> {
    return this.commits.add(sealCommit(await this.keyring.of(commit.profileId), commit));
  }

  /** Empties a site without reading its items, as a sign-out. It is the way out when one of them is damaged. */
  async discard(profileId: string, site: string): Promise<void> {
    const key = await this.keyring.of(profileId);
    for (let isDone = false; !isDone; ) {
      const { seq = 0, sites = [] } = (await this.head(profileId, -1)) ?? {};
      const old = sites.find((head) => head.site === site);
      if (!old) return;
      const emptied = { version: randomName(), size: 0, count: 0, signedInUntil: 0, updatedAt: Date.now() };
      const written = [{ head: { site, epoch: old.epoch + 1, ...emptied }, put: [], remove: [] }];
      const rows = sealCommit(key, { profileId, seq, sites: written, receipts: [], activity: [], notable: true });
      isDone = await this.commits.add({ ...rows, removed: [{ profileId, siteHash: key.lookup(site) }] });
    }
  }

  /** At which commit each of these profiles is. Deleted ones are left out. */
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

function openHead(key: SecretKey, row: { siteHash: string; sealed: Buffer }): SiteHead {
  return key.openJson(row.sealed, place.site(row.siteHash));
}

function openSite(key: SecretKey, head: SiteHead, rows: { siteHash: string; keyHash: string; sealed: Buffer }[]) {
  try {
    const items = rows.map((row) => key.openJson<Held>(row.sealed, place.item(row.siteHash, row.keyHash)));
    // Damage to an index hides a row without touching it.
    if (items.length === head.count) return { head, items };
  } catch (error) {
    if (!(error instanceof Damaged)) throw error;
  }
  throw new Damaged(`What the profile holds of ${head.site}`, 'forget that site, or restore a backup');
}
