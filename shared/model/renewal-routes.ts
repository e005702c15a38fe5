import * as z from 'zod';
import { hostOfKey } from './scope.ts';

export const MAX_RENEWAL_ROUTES = 32;
export const MAX_ROUTE_TEXT = 2048;

/** The address of a site that rewrites a cookie in every response, as Rails does. Such a write is not a renewal. */
export const ANY_ADDRESS = '*';

/** A request that an orb has seen replace a credential. Every orb of the profile coordinates it from then on (M17). */
export const RenewalRoute = z.object({
  /** The method, host and path, such as `POST id.example.com/oauth/token`. */
  address: z.string().max(MAX_ROUTE_TEXT),
  /** The credential's key. Empty if the token was not found in storage. */
  key: z.string().max(MAX_ROUTE_TEXT),
  /** The request invalidates the old token. Otherwise the site may only be extending a session. */
  singleUse: z.boolean(),
});
export type RenewalRoute = z.infer<typeof RenewalRoute>;

/** Returns the host of a route's credential and the host of its request. */
export function hostsOfRoute({ address, key }: RenewalRoute): string[] {
  const asked = /^\S+ ([^/#]+)/.exec(address)?.[1];
  return asked ? [hostOfKey(key), asked] : [hostOfKey(key)];
}

const isSameRoute = (a: RenewalRoute, b: RenewalRoute) => a.address === b.address && a.key === b.key;

/** Adds learned routes, dropping the oldest past the limit. Returns the same `known` array if none is new. */
export function withRoutes(known: RenewalRoute[], learned: readonly RenewalRoute[] = []): RenewalRoute[] {
  // A page can choose a very long storage key, and the server would reject a change that has it in a route.
  const all = [...known, ...learned.filter(({ key }) => key.length <= MAX_ROUTE_TEXT)];
  const distinct = all.filter((route, at) => all.findIndex((other) => isSameRoute(other, route)) === at);
  return distinct.length === known.length ? known : distinct.slice(-MAX_RENEWAL_ROUTES);
}
