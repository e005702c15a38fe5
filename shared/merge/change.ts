import * as z from 'zod';
import { printOf } from '../model/fingerprint.ts';
import { expiryOf, Item } from '../model/item.ts';

/** A value that an orb held, by its fingerprint. */
export const Seen = z.object({ print: z.string().max(64), expires: z.number().optional() });
export type Seen = z.infer<typeof Seen>;

export function seen(item: Item): Seen {
  return { print: printOf(item), expires: expiryOf(item) };
}

export const Operation = z.object({ key: z.string(), old: Seen.nullable(), item: Item.nullable() });
export type Operation = z.infer<typeof Operation>;

/** How many sign-outs a site has had. */
export const Epoch = z
  .int()
  .min(0)
  .max(2 ** 48);

/** What one orb altered on one site in one burst. */
export const Change = z.object({
  id: z.string().min(1).max(64),
  site: z.string().min(1).max(255),
  /** A refusal is a clearing by a site that turned the credential down (M10). */
  kind: z.enum(['write', 'sign-out', 'refusal']),
  epoch: Epoch,
  /** Every credential that the orb's Chrome held just before. */
  before: z.array(z.tuple([z.string(), Seen])),
  operations: z.array(Operation),
  /** What the person was seen to do. It decides what counts as signed in (H1), never a conflict. */
  action: z.enum(['login', 'logout']).optional(),
});
export type Change = z.infer<typeof Change>;

/** What became of a change. The server keeps it, so that a retry gets the same answer. */
export const Receipt = z.object({
  /** The epoch at which the orb stands after this change. */
  epoch: Epoch,
  /** Credentials that lost a conflict. */
  refused: z.array(z.string()),
  /** Items past a limit, which stay in that orb's Chrome alone. */
  tooLarge: z.array(z.string()),
});
export type Receipt = z.infer<typeof Receipt>;
