import * as z from 'zod';
import { Epoch, Provenance } from './change.ts';
import { isCredential } from './credential.ts';
import { expiryOf, Item, isExpired, keyOf, sizeOf } from './item.ts';
import type { Lease } from './lease.ts';
import type { RenewalRoute } from './renewal-routes.ts';
import type { HostSignIn } from './sign-in-state.ts';
import { type SignOuts, signOutsOf } from './sign-outs.ts';

/** An item as the profile holds it. */
export const StoredItem = Provenance.extend({
  item: Item,
  /** The epoch in which a credential was created. Replacing it keeps this. */
  born: Epoch,
  /** When a non-credential cookie was last written, in milliseconds. */
  changedAt: z.number().optional(),
});
export type StoredItem = z.infer<typeof StoredItem>;

/** The difference between one state of a site and the next. */
export interface Delta {
  epoch: number;
  put: StoredItem[];
  remove: string[];
  /** This and `routes` are omitted when unchanged. */
  signOuts?: SignOuts;
  routes?: RenewalRoute[];
}

/** One site's state in a profile. Credentials have their own index, so a merge need not scan the other items. */
export class SiteState {
  epoch = 0;
  size = 0;
  signOuts: SignOuts = [];
  routes: RenewalRoute[] = [];
  leases: Lease[] = [];
  signIns: HostSignIn[] = [];
  readonly items = new Map<string, StoredItem>();
  readonly credentials = new Map<string, StoredItem>();
  readonly cookies = new Map<string, StoredItem>();

  apply({ epoch, put, remove, signOuts, routes = this.routes }: Delta): this {
    if (signOuts || epoch !== this.epoch) this.signOuts = signOutsOf({ epoch, signOuts });
    this.routes = routes;
    this.epoch = epoch;
    for (const key of remove) this.delete(key);
    for (const stored of put) {
      const key = keyOf(stored.item);
      this.delete(key);
      this.items.set(key, stored);
      this.size += sizeOf(stored.item);
      if (stored.item.kind === 'cookie') this.cookies.set(key, stored);
      if (isCredential(stored.item)) this.credentials.set(key, stored);
    }
    return this;
  }

  /** Whether a credential from a login is left, whatever pages have shown of it. */
  hasLogin(now: number): boolean {
    return this.credentials.values().some(({ item, login }) => login && !isExpired(expiryOf(item), now));
  }

  private delete(key: string): void {
    this.size -= sizeOf(this.items.get(key)?.item);
    this.items.delete(key);
    this.credentials.delete(key);
    this.cookies.delete(key);
  }
}
