import { type KindTotals, noKindTotals, sumOfTotals, totalsAfterReplacing } from '../../../shared/merge/save-limits.ts';
import { chunksOf, sizeOfContent } from '../../../shared/merge/units.ts';
import type { Unit } from '../../../shared/protocol/saves.ts';
import { randomName } from '../../crypto/ids.ts';
import type { SecretKey } from '../../crypto/secret-key.ts';
import type { Activity } from '../../sync/interfaces.ts';
import { endOfTurn } from '../../util/event-loop.ts';
import { slices } from '../../util/slices.ts';
import type { Engine } from '../engines/engine.ts';
import type { Db, Schema } from '../schema/schema.ts';
import { activityRow, appendActivity } from './activity.ts';

export type StoredUnit = Unit & { savedAt: number };
export type ListedChunk = Pick<Schema['chunks'], 'name' | 'size' | 'isMissing'>;

/** Units that are already encrypted and measured, so that `replace` has little to do under the lock. */
export interface PreparedUnits {
  replacedHashes: string[];
  rows: Schema['units'][];
  uses: Schema['chunkUses'][];
  /** The chunks that the replaced units use and the new units do not. */
  releasedChunks: string[];
  growth: { size: number; units: number; kindTotals: KindTotals };
}

const NOTHING_SAVED = { revision: '', size: 0, units: 0, kindTotals: JSON.stringify(noKindTotals()) };
const [PAGE_ROWS, PAGE_BYTES] = [500, 2 ** 20];
const aadOf = (keyHash: string) => `unit ${keyHash}`;

/** One manifest can have many megabytes, so yield to the event loop after each pass over a large one (D5). */
async function yieldIfLarge({ length }: string | Buffer): Promise<void> {
  if (length > PAGE_BYTES) await endOfTurn();
}

/** One profile's saved units, and the index of its chunks. A chunk is known here only by a keyed hash of its ID. */
export class SaveTable {
  constructor(
    private readonly db: Db,
    readonly key: SecretKey,
    readonly profileId: string,
  ) {}

  /** Runs a transaction that locks the profile's row in `saves`. Live sync locks another row, so it does not wait. */
  locked<T>(engine: Engine, work: (table: SaveTable) => Promise<T>): Promise<T> {
    const { profileId } = this;
    return engine.db.transaction().execute(async (db) => {
      await db
        .insertInto('saves')
        .values({ profileId, ...NOTHING_SAVED })
        .onConflict((row) => row.doNothing())
        .execute();
      await engine.forUpdate(db.selectFrom('saves').select('revision').where('profileId', '=', profileId)).execute();
      return work(new SaveTable(db, this.key, profileId));
    });
  }

  async head(): Promise<Omit<Schema['saves'], 'profileId'>> {
    return (
      (await this.db.selectFrom('saves').selectAll().where('profileId', '=', this.profileId).executeTakeFirst()) ??
      NOTHING_SAVED
    );
  }

  async units(keys: readonly string[]): Promise<Map<string, StoredUnit>> {
    const units = new Map<string, StoredUnit>();
    for (const hashes of slices(this.hashes(keys)))
      for (const unit of await this.read(hashes)) units.set(unit.key, unit);
    return units;
  }

  /**
   * Yields every unit, about a megabyte at a time, and lets other requests run in between. Call it outside `locked`.
   */
  async *pages(): AsyncGenerator<StoredUnit[]> {
    const sizes = this.db
      .selectFrom('units')
      .where('profileId', '=', this.profileId)
      .select((row) => ['keyHash', row.fn<number>('length', ['sealed']).as('size')])
      .orderBy('keyHash')
      .limit(PAGE_ROWS);
    for (let after = ''; ; await endOfTurn()) {
      const hashes: string[] = [];
      let bytes = 0;
      for (const { keyHash, size } of await sizes.where('keyHash', '>', after).execute()) {
        if (bytes >= PAGE_BYTES) break;
        hashes.push(keyHash);
        bytes += size;
        after = keyHash;
      }
      if (hashes.length === 0) return;
      yield await this.read(hashes);
    }
  }

  async kindTotals(): Promise<KindTotals> {
    const { kindTotals } = await this.head();
    return kindTotals ? JSON.parse(kindTotals) : noKindTotals();
  }

  /** Computes `kindTotals` for saves of format 1, which lack it. Call it outside `locked`, before any change. */
  async countKinds(): Promise<void> {
    const { kindTotals, revision } = await this.head();
    if (kindTotals) return;
    let totals = noKindTotals();
    for await (const units of this.pages())
      for (const { content } of units) totals = totalsAfterReplacing(totals, null, content);
    const update = this.db.updateTable('saves').set({ kindTotals: JSON.stringify(totals) });
    await update.where('profileId', '=', this.profileId).where('revision', '=', revision).execute();
  }

  /** Encrypts and measures units for `replace`. Needs no lock. A unit in `replaced` but not in `put` is deleted. */
  async prepare(replaced: readonly Unit[], put: readonly Unit[], now: number): Promise<PreparedUnits> {
    const { profileId } = this;
    const growth = { size: 0, units: put.length - replaced.length, kindTotals: noKindTotals() };
    const rows: Schema['units'][] = [];
    const uses: Schema['chunkUses'][] = [];
    for (const unit of put) {
      const keyHash = this.key.lookupHash(unit.key);
      const json = JSON.stringify({ ...unit, savedAt: now });
      await yieldIfLarge(json);
      rows.push({ profileId, keyHash, sealed: this.key.sealText(json, aadOf(keyHash)) });
      await yieldIfLarge(json);
      for (const chunkHash of this.hashes(chunksOf(unit.content))) uses.push({ profileId, keyHash, chunkHash });
      growth.size += sizeOfContent(unit.content);
      growth.kindTotals = totalsAfterReplacing(growth.kindTotals, null, unit.content);
      await yieldIfLarge(json);
    }
    for (const { content } of replaced) {
      growth.size -= sizeOfContent(content);
      growth.kindTotals = totalsAfterReplacing(growth.kindTotals, content, null);
    }
    const used = new Set(put.flatMap(({ content }) => chunksOf(content)));
    const releasedChunks = replaced.flatMap(({ content }) => chunksOf(content)).filter((id) => !used.has(id));
    return { replacedHashes: this.hashes(replaced.map(({ key }) => key)), rows, uses, releasedChunks, growth };
  }

  /** Writes prepared units; call it inside `locked`. The released chunks are kept until `keepUntil`. */
  async replace({ replacedHashes, rows, uses, releasedChunks, growth }: PreparedUnits, keepUntil = 0): Promise<void> {
    const { db, profileId } = this;
    await this.keepChunks(releasedChunks, keepUntil);
    for (const hashes of slices(replacedHashes)) {
      for (const table of ['units', 'chunkUses'] as const) {
        await db.deleteFrom(table).where('profileId', '=', profileId).where('keyHash', 'in', hashes).execute();
      }
    }
    for (const slice of slices(rows)) await db.insertInto('units').values(slice).execute();
    for (const slice of slices(uses)) await db.insertInto('chunkUses').values(slice).execute();

    const { size, units } = await this.head();
    const head = {
      revision: randomName(),
      size: size + growth.size,
      units: units + growth.units,
      kindTotals: JSON.stringify(sumOfTotals(await this.kindTotals(), growth.kindTotals)),
    };
    await db.updateTable('saves').set(head).where('profileId', '=', profileId).execute();
  }

  log(entries: Activity[]): Promise<void> {
    return appendActivity(
      this.db,
      entries.map((entry) => activityRow(this.key, this.profileId, entry)),
    );
  }

  /** Returns the rows of those chunks that the profile has, by chunk ID. */
  async findChunks(ids: readonly string[]): Promise<Map<string, ListedChunk>> {
    const found = new Map<string, ListedChunk>();
    for (const slice of slices(ids)) {
      const idOf = new Map(slice.map((id) => [this.key.lookupHash(id), id]));
      const rows = await this.chunks
        .select(['chunkHash', 'name', 'size', 'isMissing'])
        .where('chunkHash', 'in', [...idOf.keys()])
        .execute();
      for (const { chunkHash, ...chunk } of rows) found.set(idOf.get(chunkHash) ?? '', chunk);
    }
    return found;
  }

  async allChunkNames(): Promise<Set<string>> {
    return new Set((await this.chunks.select('name').execute()).map(({ name }) => name));
  }

  async storedBytes(): Promise<number> {
    return Number((await this.chunks.select((row) => row.fn.sum('size').as('sum')).executeTakeFirst())?.sum ?? 0);
  }

  /** Replaces the row of a damaged or missing chunk, if there is one. The old file becomes an orphan. */
  async addChunk(id: string, chunk: Omit<Schema['chunks'], 'profileId' | 'chunkHash'>): Promise<void> {
    await this.db
      .insertInto('chunks')
      .values({ profileId: this.profileId, chunkHash: this.key.lookupHash(id), ...chunk })
      .onConflict((row) => row.columns(['profileId', 'chunkHash']).doUpdateSet(chunk))
      .execute();
  }

  /** Protects these chunks from garbage collection until `keepUntil`, even if no unit uses them. */
  async keepChunks(ids: readonly string[], keepUntil: number): Promise<void> {
    const update = this.db.updateTable('chunks').set({ keepUntil }).where('profileId', '=', this.profileId);
    for (const hashes of slices(this.hashes(ids))) await update.where('chunkHash', 'in', hashes).execute();
  }

  async markChunk(name: string, isMissing: boolean): Promise<void> {
    const update = this.db.updateTable('chunks').set({ isMissing });
    await update.where('profileId', '=', this.profileId).where('name', '=', name).execute();
  }

  /** Deletes the rows of unused chunks, and returns their names in the chunk store. */
  async dropUnusedChunks(now: number): Promise<string[]> {
    const used = this.db.selectFrom('chunkUses').select('chunkHash').where('profileId', '=', this.profileId);
    const unused = this.db.deleteFrom('chunks').where('profileId', '=', this.profileId).where('keepUntil', '<=', now);
    return (await unused.where('chunkHash', 'not in', used).returning('name').execute()).map(({ name }) => name);
  }

  private async read(hashes: string[]): Promise<StoredUnit[]> {
    const query = this.db.selectFrom('units').selectAll().where('profileId', '=', this.profileId);
    const units: StoredUnit[] = [];
    for (const { keyHash, sealed } of await query.where('keyHash', 'in', hashes).execute()) {
      await yieldIfLarge(sealed);
      const json = this.key.openText(sealed, aadOf(keyHash));
      await yieldIfLarge(sealed);
      units.push(JSON.parse(json));
      await yieldIfLarge(sealed);
    }
    return units;
  }

  private get chunks() {
    return this.db.selectFrom('chunks').where('profileId', '=', this.profileId);
  }

  private hashes(names: readonly string[]): string[] {
    return [...new Set(names)].map((name) => this.key.lookupHash(name));
  }
}
