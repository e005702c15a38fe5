import { BLOCK_BYTES } from '../../../shared/protocol/saves.ts';
import type { Read } from './file-image.ts';

/** The values of a page's first byte: one for a table's page, and one for an index's. */
const [INTERIOR, LEAF] = [
  [5, 2],
  [13, 10],
];
const MAX_DEPTH = 20;

export const corruptionError = () => new Error('a database is damaged');

/**
 * Walks a SQLite B-tree to find the pages that hold a table's rows, so that a save can skip the rows on unchanged
 * pages. SQL cannot do that: `dbstat` reads every page, and reading all rows of a 500 MB store takes longer than `tar`.
 */
export class TablePages {
  readonly pageSize: number;
  private readonly usable: number;
  private readonly pageCount: number;
  private readonly page: Buffer;

  constructor(
    private readonly read: Read,
    fileSize: number,
  ) {
    const header = read(Buffer.alloc(21), 0);
    this.pageSize = header.readUInt16BE(16) === 1 ? 2 ** 16 : header.readUInt16BE(16);
    this.usable = this.pageSize - header.readUInt8(20);
    this.pageCount = fileSize / this.pageSize;
    this.page = Buffer.alloc(this.pageSize);
  }

  /** The leaf pages in the order of their rows. All leaves are equally deep, so only the first has to be read. */
  leavesOf(root: number): number[] {
    let level = [root];
    for (let depth = 0; !LEAF.includes(this.load(level[0] ?? 0).readUInt8(0)); depth++) {
      let children = 0;
      level = level.flatMap((number) => {
        const cells = this.cellsOf(number, INTERIOR, 12);
        children += cells.length + 1;
        if (depth === MAX_DEPTH || children > this.pageCount) throw corruptionError();
        return [...cells, 8].map((at) => this.page.readUInt32BE(at));
      });
    }
    return level;
  }

  /** The IDs of a leaf's rows, and the overflow pages of the rows that do not fit in it. */
  rowsOf(leaf: number): { ids: number[]; overflow: number[] } {
    const rows = { ids: [] as number[], overflow: [] as number[] };
    const link = Buffer.alloc(4);
    for (let at of this.cellsOf(leaf, LEAF, 8)) {
      const varint = () => {
        for (let value = 0; ;) {
          const byte = this.page.readUInt8(at++);
          value = value * 128 + (byte & 127);
          if (byte < 128) return value;
        }
      };
      const size = varint();
      rows.ids.push(varint());
      const local = this.localSize(size);
      for (let left = size - local, number = left && this.page.readUInt32BE(at + local); left > 0;) {
        if (rows.overflow.push(number) > this.pageCount) throw corruptionError();
        left -= this.usable - 4;
        if (left > 0) number = this.read(link, this.positionOf(number)).readUInt32BE(0);
      }
    }
    return rows;
  }

  /** Throws unless the page looks like a leaf. One that was zeroed or overwritten does not. */
  checkLeaf(leaf: number): void {
    const cells = this.cellsOf(leaf, LEAF, 8);
    if (cells.some((at) => at < 8 + 2 * cells.length || at >= this.usable)) throw corruptionError();
  }

  blockOf(number: number): number {
    return Math.floor(this.positionOf(number) / BLOCK_BYTES);
  }

  private positionOf(number: number): number {
    if (number < 1 || number > this.pageCount) throw corruptionError();
    return (number - 1) * this.pageSize;
  }

  /** How much of a row of this size lies in its leaf, by the file format's rule. */
  private localSize(size: number): number {
    const [least, most] = [Math.floor(((this.usable - 12) * 32) / 255) - 23, this.usable - 35];
    if (size <= most) return size;
    const filling = least + ((size - least) % (this.usable - 4));
    return filling <= most ? filling : least;
  }

  private cellsOf(number: number, types: number[], headerSize: number): number[] {
    const page = this.load(number);
    if (!types.includes(page.readUInt8(0))) throw corruptionError();
    return Array.from({ length: page.readUInt16BE(3) }, (_, index) => page.readUInt16BE(headerSize + 2 * index));
  }

  private load(number: number): Buffer {
    return this.read(this.page, this.positionOf(number));
  }
}
