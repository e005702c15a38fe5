import { admitUnit, mergeSave, type RemainingQuota } from '../../shared/merge/saves.ts';
import {
  chunksOf,
  dataKey,
  describeKey,
  fingerprintOfContent,
  permissionsKey,
  syncablePart,
  unitKey,
} from '../../shared/merge/units.ts';
import type { NamedHost } from '../../shared/model/named-host.ts';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { hostOfUrl } from '../../shared/model/site.ts';
import {
  type CommitReply,
  MAX_SAVED_PROFILE_BYTES,
  MAX_UNITS,
  SAVE_FORMAT,
  type SaveCommit,
  type SaveIntent,
  type SaveOutcome,
  type SaveVerdict,
  type Unit,
  type UnitChange,
  type UnitContent,
} from '../../shared/protocol/saves.ts';
import { randomName } from '../crypto/ids.ts';
import type { Store } from '../store/store.ts';
import { SaveTable } from '../store/tables/saves.ts';
import { endOfTurn } from '../util/event-loop.ts';
import type { Chunks } from './chunks.ts';

/** How long the chunks of a replaced or deleted unit are kept, for orbs that are still downloading them. */
const DOWNLOAD_MS = 10 * 60_000;

const LISTED_PROFILES = 50;

const hasExcluded = ({ content }: Unit, neverSync: NeverSync) =>
  fingerprintOfContent(syncablePart(content, neverSync)) !== fingerprintOfContent(content);
const keysOf = (units: readonly { key: string }[]) => units.map(({ key }) => key);
const allChunksOf = (units: readonly Unit[]) => units.flatMap(({ content }) => chunksOf(content));

/** An imported password has no form fields and often no note, so it keeps those of the one that it replaces. */
function withDetailsOf(stored: UnitContent | null | undefined, imported: UnitContent): UnitContent {
  if (stored?.kind !== 'password' || imported.kind !== 'password') return imported;
  return { ...imported, note: imported.note || stored.note, form: imported.form ?? stored.form };
}

async function remainingQuota(table: SaveTable): Promise<RemainingQuota> {
  const { size, units } = await table.head();
  return { bytes: MAX_SAVED_PROFILE_BYTES - size, units: MAX_UNITS - units };
}

export interface SavedSite {
  savedAt: number;
  /** How many passwords each host has. */
  passwords: Map<string, number>;
}

/** A profile's saved units, which do not sync live: site data, permissions, passwords and bookmarks. */
export class Saves {
  private readonly listedSites = new Map<string, { revision: string; sites: Map<string, SavedSite> }>();

  constructor(
    private readonly store: Store,
    readonly chunks: Chunks,
  ) {}

  async tableOf(profileId: string): Promise<SaveTable> {
    return new SaveTable(this.store.engine.db, await this.store.keyring.of(profileId), profileId);
  }

  /**
   * Yields the JSON text of `SavedUnits`, a page at a time. The revision is read first, so it is never newer than the
   * units.
   */
  async *list(profileId: string): AsyncGenerator<string> {
    const table = await this.tableOf(profileId);
    const { revision } = await table.head();
    let separator = '';
    yield `{"format":${SAVE_FORMAT},"revision":${JSON.stringify(revision)},"units":[`;
    for await (const page of table.pages()) {
      if (page.length === 0) continue;
      yield separator + JSON.stringify(page.map(({ savedAt: _, ...unit }) => unit)).slice(1, -1);
      separator = ',';
    }
    yield ']}';
  }

  /** A dry run of a commit, so that an orb does not upload chunks for units that would be rejected. */
  async check(profileId: string, intents: SaveIntent[]): Promise<SaveVerdict[]> {
    const table = await this.tableOf(profileId);
    const [current, quota] = [await table.units(keysOf(intents)), await remainingQuota(table)];
    return intents.map((intent) => admitUnit(intent, current.get(intent.key), quota));
  }

  /** Commits all accepted units in one transaction (S7). */
  commit(profileId: string, threadId: string, { changes, lost }: SaveCommit): Promise<CommitReply> {
    return this.withNeverSyncRecheck(profileId, (neverSync) =>
      this.withSaveLock(profileId, async (table) => {
        const { revision: previous } = await table.head();
        const outcomes = await this.merge(table, changes, neverSync);
        const lostKeys = [...lost, ...keysOf(changes.filter((_, index) => outcomes[index]?.verdict === 'lost'))];
        const sites = new Set([...(await table.units(lostKeys)).keys()].map((key) => describeKey(key).site ?? null));
        await table.log([...sites].map((site) => ({ at: Date.now(), kind: 'lost-conflict', site, threadId })));
        return { outcomes, previous, revision: (await table.head()).revision };
      }),
    );
  }

  /** The owner's import. It is based on the current versions, so it never conflicts. */
  import(profileId: string, contents: UnitContent[]): Promise<SaveOutcome[]> {
    return this.withNeverSyncRecheck(profileId, (neverSync) =>
      this.withSaveLock(profileId, async (table) => {
        const units = contents.map((content) => ({ key: unitKey(content), version: randomName(), content }));
        const current = await table.units(keysOf(units));
        const changes = units.map(({ key, version, content }) => {
          const stored = current.get(key);
          return { key, version, content: withDetailsOf(stored?.content, content), bases: [stored?.version ?? ''] };
        });
        const outcomes = await this.merge(table, changes, neverSync);
        const sites = units.flatMap(
          ({ key }, at) => (outcomes[at]?.verdict === 'accepted' && describeKey(key).site) || [],
        );
        await table.log(
          [...new Set(sites)].map((site) => ({ at: Date.now(), kind: 'imported', site, threadId: null })),
        );
        return outcomes;
      }),
    );
  }

  /** Returns each saved site with the time of its last save. The web app asks often, so it is cached by revision. */
  async savedSites(profileId: string): Promise<ReadonlyMap<string, SavedSite>> {
    const table = await this.tableOf(profileId);
    const { revision } = await table.head();
    const known = this.listedSites.get(profileId);
    if (known?.revision === revision) return known.sites;
    const sites = new Map<string, SavedSite>();
    for await (const units of table.pages()) {
      for (const { key, content, savedAt } of units) {
        const { site } = describeKey(key);
        if (!site || !content) continue;
        const saved = sites.getOrInsert(site, { savedAt, passwords: new Map() });
        saved.savedAt = Math.max(saved.savedAt, savedAt);
        const host = content.kind === 'password' && (hostOfUrl(content.realm) ?? site);
        if (host) saved.passwords.set(host, (saved.passwords.get(host) ?? 0) + 1);
      }
    }
    if (this.listedSites.size >= LISTED_PROFILES) this.listedSites.clear();
    this.listedSites.set(profileId, { revision, sites });
    return sites;
  }

  /**
   * Deletes the saved data of a host and its subdomains (H1, H5). The site's data and permissions get a new version
   * even if they were never saved, so that an orb's unsaved copy loses. All hosts of a site share those two units, so
   * the unsaved changes of sibling hosts lose too.
   */
  async forgetHost(profileId: string, named: NamedHost): Promise<void> {
    const { site, host, isWholeSite } = named;
    const hosts = new NeverSync([host]);
    const rest = (content: UnitContent | null) => (isWholeSite ? null : syncablePart(content, hosts));
    const isAffected = (unit: Unit) => describeKey(unit.key).site === site && (isWholeSite || hasExcluded(unit, hosts));
    await this.rewrite(
      profileId,
      isAffected,
      ({ key, content }) => ({ key, version: randomName(), content: rest(content) }),
      [dataKey(site), permissionsKey(site)],
    );
  }

  /**
   * Removes the saved data of never-sync hosts (X3). A fully removed unit gets a new version, so that orbs delete it
   * and do not save it again when the exclusion ends. A partly removed unit keeps its version, so that an orb's next
   * save of it does not conflict.
   */
  async purgeExcluded(profileId: string, neverSync: NeverSync): Promise<void> {
    await this.rewrite(
      profileId,
      (unit) => hasExcluded(unit, neverSync),
      ({ key, version, content }) => {
        const allowed = syncablePart(content, neverSync);
        return { key, version: allowed ? version : randomName(), content: allowed };
      },
    );
  }

  /** Fills a fork, which already has its row and key but is not visible yet (H3). */
  async copyProfile(sourceId: string, copyId: string): Promise<void> {
    const [source, copy] = [await this.tableOf(sourceId), await this.tableOf(copyId)];
    for await (const page of source.pages()) {
      const units = page.filter(({ content }) => content);
      if (units.length === 0) continue;
      await this.chunks.copy(source, copy, [...new Set(allChunksOf(units))]);
      const prepared = await copy.prepare([], units, Date.now());
      await endOfTurn();
      await this.withSaveLock(copyId, (table) => table.replace(prepared));
    }
  }

  /** Deletes the chunks of a profile whose rows are gone (X4). Safe to repeat after a crash. */
  eraseProfile(profileId: string): Promise<void> {
    this.listedSites.delete(profileId);
    return this.chunks.erase(profileId);
  }

  /** Deletes the chunks that no unit refers to any more. */
  async collectGarbage(profileId: string): Promise<void> {
    const table = await this.tableOf(profileId);
    if ((await table.storedBytes()) > 0) await this.withSaveLock(profileId, async () => {});
    await this.chunks.deleteOrphans(table);
  }

  /**
   * Replaces each affected unit with `next(unit)`. A page is prepared without the lock, and prepared again under the
   * lock only if a save committed in between.
   */
  private async rewrite(
    profileId: string,
    isAffected: (unit: Unit) => boolean,
    next: (unit: Unit) => Unit,
    alsoKeys: string[] = [],
  ): Promise<void> {
    const unlocked = await this.tableOf(profileId);
    const prepare = async (table: SaveTable, keys: string[]) => {
      const stored = await table.units(keys);
      const put = keys.map((key) => next(stored.get(key) ?? { key, version: '', content: null }));
      return table.prepare([...stored.values()], put, Date.now());
    };
    const change = async (keys: string[]) => {
      const { revision } = await unlocked.head();
      const prepared = await prepare(unlocked, keys);
      await endOfTurn();
      await this.withSaveLock(profileId, async (table) =>
        table.replace((await table.head()).revision === revision ? prepared : await prepare(table, keys)),
      );
    };
    if (alsoKeys.length > 0) await change(alsoKeys);
    for await (const units of unlocked.pages()) {
      const keys = keysOf(units.filter((unit) => unit.content && isAffected(unit)));
      if (keys.length > 0) await change(keys);
    }
  }

  /** A host can be excluded and purged while a save is being committed, so the list is checked again afterwards. */
  private async withNeverSyncRecheck<T>(profileId: string, save: (neverSync: NeverSync) => Promise<T>): Promise<T> {
    const excludedNow = async () => (await this.store.sites.head(profileId, Number.MAX_SAFE_INTEGER))?.neverSync ?? [];
    const before = await excludedNow();
    const result = await save(new NeverSync(before));
    const after = await excludedNow();
    if (after.some((host) => !before.includes(host))) await this.purgeExcluded(profileId, new NeverSync(after));
    return result;
  }

  private async withSaveLock<T>(profileId: string, work: (table: SaveTable) => Promise<T>): Promise<T> {
    const unlocked = await this.tableOf(profileId);
    await unlocked.countKinds();
    const [result, unused] = await unlocked.locked(this.store.engine, async (table) => {
      return [await work(table), await table.dropUnusedChunks(Date.now())] as const;
    });
    await this.chunks.delete(profileId, unused);
    return result;
  }

  private async merge(table: SaveTable, changes: UnitChange[], neverSync: NeverSync): Promise<SaveOutcome[]> {
    const current = await table.units(keysOf(changes));
    const present = await table.findChunks(allChunksOf(changes));
    const { put, outcomes } = mergeSave(changes, {
      current,
      quota: await remainingQuota(table),
      kindTotals: await table.kindTotals(),
      neverSync,
      hasChunk: (id) => present.get(id)?.isMissing === false,
    });
    if (put.length > 0) {
      const replaced = put.flatMap(({ key }) => current.get(key) ?? []);
      const now = Date.now();
      await table.replace(await table.prepare(replaced, put, now), now + DOWNLOAD_MS);
    }
    return outcomes;
  }
}
