import * as z from 'zod';
import { fingerprintOfItem } from './fingerprint.ts';
import { expiryOf, Item } from './item.ts';
import { MAX_RENEWAL_ROUTES, RenewalRoute } from './renewal-routes.ts';
import { MAX_SCOPE_HOSTS } from './scope.ts';

const Id = z.string().min(1).max(64);

/** How a credential came about, which gives it its rank in a conflict (M14). With no mark, that is not known. */
export const Provenance = z.object({
  /** It came from a login, not from a mere visit. */
  login: z.literal(true).optional(),
  /** Names that login, if it was seen. Later values of the credential keep it. */
  loginId: Id.optional(),
  /** The site gives it to people who have not logged in. */
  visitor: z.literal(true).optional(),
  /** How often it has been renewed. A rise tells a token's successor from, say, another account's token (M17). */
  renewals: z.int().min(1).optional(),
});
export type Provenance = z.infer<typeof Provenance>;

export function provenanceOf({ login, loginId, visitor, renewals }: Provenance = {}): Provenance {
  return {
    ...(login && { login }),
    ...(loginId && { loginId }),
    ...(visitor && { visitor }),
    ...(renewals && { renewals }),
  };
}

/** A value that an orb held, by its fingerprint. */
export const ObservedValue = Provenance.extend({ print: z.string().max(64), expires: z.number().optional() });
export type ObservedValue = z.infer<typeof ObservedValue>;

export function observedValue(item: Item, provenance?: Provenance): ObservedValue {
  return { print: fingerprintOfItem(item), expires: expiryOf(item), ...provenanceOf(provenance) };
}

export const Operation = z.object({
  key: z.string(),
  old: ObservedValue.nullable(),
  item: Item.nullable(),
  /** `visitor`: the site gave this cookie to a visitor. `carried`: a login did not set it, but was made with it. */
  role: z.enum(['visitor', 'carried']).optional(),
});
export type Operation = z.infer<typeof Operation>;

/** How many sign-outs a site has had. */
export const Epoch = z.int().min(0);

/** What one orb altered on one site in one burst. */
export const Change = z.object({
  id: Id,
  site: z.string().min(1).max(255),
  /** A refusal is a clearing by a site that turned the credential down (M10). */
  kind: z.enum(['write', 'sign-out', 'refusal']),
  epoch: Epoch,
  /** Every credential that the orb's Chrome held just before. */
  before: z.array(z.tuple([z.string(), ObservedValue])),
  operations: z.array(Operation),
  /** What the person or the page was seen to do. */
  action: z.enum(['login', 'logout', 'renewal']).optional(),
  /** The hosts of a login or a sign-out, where they are not just those of its operations. */
  scope: z.array(z.string().min(1).max(255)).max(MAX_SCOPE_HOSTS).optional(),
  loginId: Id.optional(),
  /** The lease under which a renewal went out. */
  leaseId: Id.optional(),
  /** A renewal that went out with no lease, since the server or another orb did not answer. */
  uncoordinated: z.literal(true).optional(),
  /** Requests that were seen to replace a credential. */
  learned: z.array(RenewalRoute).max(MAX_RENEWAL_ROUTES).optional(),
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
