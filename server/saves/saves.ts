import { admit, mergeSave, type Room } from '../../shared/merge/saves.ts';
import {
  allowedPart,
  chunksOf,
  dataKey,
  describeKey,
  permissionsKey,
  printOfContent,
  unitKey,
} from '../../shared/merge/units.ts';
import type { NeverSync } from '../../shared/model/never-sync.ts';
import {
  type CommitReply,
  type Content,
  type Intent,
  MAX_SAVED_PROFILE_BYTES,
  MAX_UNITS,
  type Outcome,
  SAVE_FORMAT,
  type SaveCommit,
  type SavedUnits,
  type Unit,
  type UnitChange,
  type Verdict,
} from '../../shared/protocol/saves.ts';
import { randomName } from '../crypto/ids.ts';
import type { ProfileHooks } from '../profiles/hooks.ts';
import { SaveTable } from '../store/saves.ts';
import type { Store } from '../store/store.ts';
import type { Chunks } from './chunks.ts';

/** How long the chunks of a version that an orb has replaced or deleted stay, for an orb that is still downloading it. */
const DOWNLOAD_MS = 10 * 60_000;

const keysOf = (units: readonly { key: string }[]) => units.map(({ key }) => key);
const allChunksOf = (units: readonly Unit[]) => units.flatMap(({ content }) => chunksOf(content));

/** A file has no word on the login's form, and often none on its note. */
function withDetailsOf(held: Content | null | undefined, imported: Content): Content {
  if (held?.kind !== 'password' || imported.kind !== 'password') return imported;
  return { ...imported, note: imported.note || held.note, form: imported.form ?? held.form };
}

async function roomIn(table: SaveTable): Promise<Room> {
  const { size, units } = await table.head();
  return { bytes: MAX_SAVED_PROFILE_BYTES - size, units: MAX_UNITS - units };
}

/** What profiles hold besides their live items: site data, permissions, passwords and bookmarks. */
export class Saves implements ProfileHooks {
  constructor(
    private readonly store: Store,
    readonly chunks: Chunks,
  ) {}

  async tableOf(profileId: string): Promise<SaveTable> {
    return new SaveTable(this.store.engine.db, await this.store.keyring.of(profileId), profileId);
  }

  /** The revision is read first, so that it can only be older than the units. */
  async list(profileId: string): Promise<SavedUnits> {
    const table = await this.tableOf(profileId);
    const { revision } = await table.head();
    return { format: SAVE_FORMAT, revision, units: [...(await table.units()).values()] };
  }

  /** What a commit would say, asked before the upload. */
  async check(profileId: string, intents: Intent[]): Promise<Verdict[]> {
    const table = await this.tableOf(profileId);
    const [current, room] = [await table.units(keysOf(intents)), await roomIn(table)];
    return intents.map((intent) => admit(intent, current.get(intent.key), room));
  }

  /** All that is accepted commits together (S7). */
  commit(
    profileId: string,
    threadId: string,
    { changes, lost }: SaveCommit,
    neverSync: NeverSync,
  ): Promise<CommitReply> {
    return this.changing(profileId, async (table) => {
      const { revision: previous } = await table.head();
      const outcomes = await this.merge(table, changes, neverSync);
      const lostKeys = [...lost, ...keysOf(changes.filter((_, index) => outcomes[index]?.verdict === 'lost'))];
      const sites = new Set([...(await table.units(lostKeys)).keys()].map((key) => describeKey(key).site ?? null));
      await table.log([...sites].map((site) => ({ at: Date.now(), kind: 'lost-conflict', site, threadId })));
      return { outcomes, previous, revision: (await table.head()).revision };
    });
  }

  /** The owner's import, which is made on the current state and so meets no conflict. */
  import(profileId: string, contents: Content[], neverSync: NeverSync): Promise<Outcome[]> {
    return this.changing(profileId, async (table) => {
      const units = contents.map((content) => ({ key: unitKey(content), version: randomName(), content }));
      const current = await table.units(keysOf(units));
      const changes = units.map(({ key, version, content }) => {
        const held = current.get(key);
        return { key, version, content: withDetailsOf(held?.content, content), bases: [held?.version ?? ''] };
      });
      return this.merge(table, changes, neverSync);
    });
  }

  async savedSites(profileId: string): Promise<Map<string, number>> {
    const sites = new Map<string, number>();
    for (const { key, content, savedAt } of (await (await this.tableOf(profileId)).units()).values()) {
      const { site } = describeKey(key);
      if (site && content) sites.set(site, Math.max(savedAt, sites.get(site) ?? 0));
    }
    return sites;
  }

  /** Even a unit that was never saved gets a version, so that what an offline orb still has of it loses. */
  async forgot(profileId: string, site: string): Promise<void> {
    await this.changing(profileId, async (table) => {
      const held = [...(await table.units()).values()].filter(({ key }) => describeKey(key).site === site);
      const keys = new Set([dataKey(site), permissionsKey(site), ...keysOf(held)]);
      await this.replace(
        table,
        held,
        [...keys].map((key) => ({ key, version: randomName(), content: null })),
      );
    });
  }

  /** A site of which a part stays keeps its version, so that no orb's next save of it loses. */
  async excluded(profileId: string, neverSync: NeverSync): Promise<void> {
    await this.changing(profileId, async (table) => {
      const [replaced, put]: [Unit[], Unit[]] = [[], []];
      for (const unit of (await table.units()).values()) {
        const allowed = allowedPart(unit.content, neverSync);
        if (printOfContent(allowed) === printOfContent(unit.content)) continue;
        replaced.push(unit);
        if (allowed) put.push({ ...unit, content: allowed });
      }
      if (replaced.length > 0) await this.replace(table, replaced, put);
    });
  }

  async forked(sourceId: string, copyId: string): Promise<void> {
    const [source, copy] = [await this.tableOf(sourceId), await this.tableOf(copyId)];
    const units = [...(await source.units()).values()].filter(({ content }) => content);
    if (units.length === 0) return;
    await this.chunks.copy(source, copy, [...new Set(allChunksOf(units))]);
    await this.changing(copyId, (table) => this.replace(table, [], units));
  }

  erased(profileId: string): Promise<void> {
    return this.chunks.erase(profileId);
  }

  /** Removes the chunks that nothing refers to any more. */
  async collect(profileId: string): Promise<void> {
    const table = await this.tableOf(profileId);
    if ((await table.storedBytes()) > 0) await this.changing(profileId, async () => {});
    await this.chunks.deleteStrays(table);
  }

  private async changing<T>(profileId: string, work: (table: SaveTable) => Promise<T>): Promise<T> {
    const [result, unused] = await (await this.tableOf(profileId)).locked(this.store.engine, async (table) => {
      return [await work(table), await table.dropUnusedChunks(Date.now())] as const;
    });
    await this.chunks.delete(profileId, unused);
    return result;
  }

  private async merge(table: SaveTable, changes: UnitChange[], neverSync: NeverSync): Promise<Outcome[]> {
    const current = await table.units(keysOf(changes));
    const present = await table.findChunks(allChunksOf(changes));
    const { put, outcomes } = mergeSave(changes, {
      current,
      room: await roomIn(table),
      neverSync,
      hasChunk: (id) => present.get(id)?.isMissing === false,
    });
    if (put.length > 0)
      await this.replace(
        table,
        put.flatMap(({ key }) => current.get(key) ?? []),
        put,
        DOWNLOAD_MS,
      );
    return outcomes;
  }

  /** The chunks that are no longer used stay for `keepMs`. */
  private async replace(table: SaveTable, replaced: Unit[], put: Unit[], keepMs = 0): Promise<void> {
    const now = Date.now();
    const used = new Set(allChunksOf(put));
    await table.keepChunks(
      allChunksOf(replaced).filter((id) => !used.has(id)),
      keepMs && now + keepMs,
    );
    await table.replace(replaced, put, now);
  }
}
