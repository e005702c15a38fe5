import type { StorePart } from '../../../shared/protocol/saves.ts';
import { corruptionError, type TablePages } from '../sqlite/pages.ts';
import { digestOf, RecordSum } from './record-sum.ts';

/** What a row adds to its table's sum. If that depends on other rows, it can change while the row stays the same. */
export interface RowDigest {
  digest?: Buffer;
  dependsOnOtherRows?: boolean;
}

export interface Table {
  /** Parts are reused only for a table of the same name. */
  name: string;
  root: number;
  leavesPerPart: number;
  rows(firstId: number, lastId: number): Iterable<RowDigest>;
}

/** A boundary depends only on the leaf's page number, so that a change elsewhere in the table does not move it. */
const endsPart = (leaf: number, oneIn: number) => (Math.imul(leaf, 0x9e3779b1) >>> 0) / 2 ** 32 < 1 / oneIn;

/** Hashes tables in parts, each a run of leaf pages. A part whose blocks are all unchanged is not read again. */
export class PartSums {
  /** These go into the manifest, for the next save to reuse. */
  readonly parts: StorePart[] = [];
  private readonly known: Map<string, StorePart>;

  constructor(
    private readonly pages: TablePages,
    unchanged: StorePart[],
  ) {
    this.known = new Map(unchanged.map((part) => [part.id, part]));
  }

  sumOf(table: Table): RecordSum {
    const runs: number[][] = [[]];
    for (const leaf of this.pages.leavesOf(table.root)) {
      runs.at(-1)?.push(leaf);
      if (endsPart(leaf, table.leavesPerPart)) runs.push([]);
    }
    const total = new RecordSum();
    for (const leaves of runs) {
      const id = digestOf(table.name, String(leaves)).toString('base64url', 0, 12);
      const part = this.known.get(id) ?? { id, ...this.read(table, leaves) };
      total.addSum(part.sum);
      if (part.blocks.length > 0) this.parts.push(part);
    }
    return total;
  }

  /** A part with a row that depends on other rows gets no blocks, so it is not kept for reuse. */
  private read(table: Table, leaves: number[]): Omit<StorePart, 'id'> {
    const onLeaves = leaves.map((leaf) => this.pages.rowsOf(leaf));
    const ids = onLeaves.flatMap((each) => each.ids);
    const rows = [...table.rows(ids[0] ?? 1, ids.at(-1) ?? 0)];
    if (rows.length !== ids.length) throw corruptionError();
    const sum = rows.reduce((sum, { digest }) => (digest ? sum.add(digest) : sum), new RecordSum()).text;
    if (rows.some(({ dependsOnOtherRows }) => dependsOnOtherRows)) return { sum, blocks: [] };
    const used = [...leaves, ...onLeaves.flatMap((each) => each.overflow)];
    return { sum, blocks: [...new Set(used.map((page) => this.pages.blockOf(page)))] };
  }
}
