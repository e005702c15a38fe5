import * as z from 'zod';
import { Item } from '../model/item.ts';
import { Password } from './saves.ts';

export const ItemList = z.object({ items: z.array(Item) });

/** All items of a site must be in one batch, since imported credentials replace all those of their host. */
export const ImportBatch = ItemList.extend({ passwords: z.array(Password) });
export type ImportBatch = z.infer<typeof ImportBatch>;

/** A part of a file or a profile that was left out. `what` never holds a value. */
export const Skipped = z.object({ what: z.string(), reason: z.string() });
export type Skipped = z.infer<typeof Skipped>;

export const ImportReport = z.object({
  cookies: z.int(),
  entries: z.int(),
  /** IndexedDB records that hold a sign-in. */
  records: z.int(),
  passwords: z.int(),
  sites: z.array(z.string()),
  /** The hosts whose sign-in the import replaced. A leading dot marks a cookie that all hosts of the domain share. */
  signIns: z.array(z.string()),
  skipped: z.array(Skipped),
});
export type ImportReport = z.infer<typeof ImportReport>;

export const emptyImportReport = (): ImportReport => ({
  cookies: 0,
  entries: 0,
  records: 0,
  passwords: 0,
  sites: [],
  signIns: [],
  skipped: [],
});
