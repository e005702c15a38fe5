import * as z from 'zod';
import { Epoch, Provenance } from './change.ts';
import { isCredential } from './credential.ts';
import { expiryOf, Item, keyOf, sizeOf } from './item.ts';
import type { Lease } from './lease.ts';
import type { RenewalRoute } from './renewal-routes.ts';
import { hostOfKey } from './scope.ts';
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

const FOREVER = Number.MAX_SAFE_INTEGER;

/** One site's state in a profile. Credentials have their own index, so a merge need not scan the other items. */
export class SiteState {
  epoch = 0;
  size = 0;
  signOuts: SignOuts = [];
  routes: RenewalRoute[] = [];
  leases: Lease[] = [];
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

  /** The site counts as signed in before this time. Only a credential's expiry ends that without a change. */
  get signedInUntil(): number {
    let until = 0;
    for (const { item, login } of this.credentials.values()) {
      if (login) until = Math.max(until, (expiryOf(item) ?? FOREVER) * 1000);
    }
    return Math.min(until, FOREVER);
  }

  /** `signedInUntil` for each host that has a login, in the notation of `Scope`. */
  get signedInHosts(): [host: string, until: number][] {
    const hosts = new Map<string, number>();
    for (const [key, { item, login }] of this.credentials) {
      const until = Math.min((expiryOf(item) ?? FOREVER) * 1000, FOREVER);
      if (login) hosts.set(hostOfKey(key), Math.max(until, hosts.get(hostOfKey(key)) ?? 0));
    }
    return [...hosts];
  }

  isSignedIn(now: number): boolean {
    return this.signedInUntil > now;
  }

  private delete(key: string): void {
    this.size -= sizeOf(this.items.get(key)?.item);
    this.items.delete(key);
    this.credentials.delete(key);
    this.cookies.delete(key);
  }
}
