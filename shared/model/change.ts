import * as z from 'zod';
import { fingerprintOfItem } from './fingerprint.ts';
import { expiryOf, Item } from './item.ts';
import { MAX_RENEWAL_ROUTES, RenewalRoute } from './renewal-routes.ts';
import { MAX_SCOPE_HOSTS } from './scope.ts';

const Id = z.string().min(1).max(64);

/** How a credential was obtained, which decides its rank in a conflict (M14). With no field set, that is unknown. */
export const Provenance = z.object({
  /** The credential came from a login. */
  login: z.literal(true).optional(),
  /** The ID of that login, if an orb observed it. Later values of the credential keep the ID. */
  loginId: Id.optional(),
  /** The site gives this credential to people who have not logged in. */
  visitor: z.literal(true).optional(),
  /** How often it was renewed. An increase distinguishes a renewed token from, say, another account's token (M17). */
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

/** A value that an orb held. `print` is the value's fingerprint. */
export const ObservedValue = Provenance.extend({ print: z.string().max(64), expires: z.number().optional() });
export type ObservedValue = z.infer<typeof ObservedValue>;

export function observedValue(item: Item, provenance?: Provenance): ObservedValue {
  return { print: fingerprintOfItem(item), expires: expiryOf(item), ...provenanceOf(provenance) };
}

export const Operation = z.object({
  key: z.string(),
  old: ObservedValue.nullable(),
  item: Item.nullable(),
  /** `visitor`: the site gave this cookie to a visitor. `carried`: the login request sent it, but did not set it. */
  role: z.enum(['visitor', 'carried']).optional(),
});
export type Operation = z.infer<typeof Operation>;

/** How many sign-outs a site has had. */
export const Epoch = z.int().min(0);

/** One orb's writes to one site, from one burst of activity in Chrome. */
export const Change = z.object({
  id: Id,
  site: z.string().min(1).max(255),
  /** A `refusal` means that the site rejected a credential and cleared it (M10). */
  kind: z.enum(['write', 'sign-out', 'refusal']),
  epoch: Epoch,
  /** Every credential that the orb's Chrome held just before the change. */
  before: z.array(z.tuple([z.string(), ObservedValue])),
  operations: z.array(Operation),
  /** What the orb observed the user or the page doing. */
  action: z.enum(['login', 'logout', 'renewal']).optional(),
  /** The hosts of a login or sign-out, if they differ from the hosts of its operations. */
  scope: z.array(z.string().min(1).max(255)).max(MAX_SCOPE_HOSTS).optional(),
  loginId: Id.optional(),
  /** The lease that the orb held for a renewal. */
  leaseId: Id.optional(),
  /** The renewal was sent without a lease, because the server or another orb did not answer in time. */
  uncoordinated: z.literal(true).optional(),
  /** Requests that were seen to replace a credential. */
  learned: z.array(RenewalRoute).max(MAX_RENEWAL_ROUTES).optional(),
});
export type Change = z.infer<typeof Change>;

/** The result of a change. The server stores it, so that a retry gets the same answer. */
export const Receipt = z.object({
  /** The orb's epoch for the site after this change. */
  epoch: Epoch,
  /** The keys of credentials that lost a conflict. */
  refused: z.array(z.string()),
  /** The keys of items that exceed a limit. They stay only in that orb's Chrome. */
  tooLarge: z.array(z.string()),
});
export type Receipt = z.infer<typeof Receipt>;
