import * as z from 'zod';
import { hostOfKey } from './scope.ts';

export const MAX_RENEWAL_ROUTES = 32;
export const MAX_ROUTE_TEXT = 2048;

/** Stands for all addresses of a site that writes a cookie anew in any response, as Rails does. That is no renewal. */
export const ANY_ADDRESS = '*';

/** A request that an orb has seen replace a credential. Every orb of the profile coordinates it from then on (M17). */
export const RenewalRoute = z.object({
  /** The method, host and path, such as `POST id.example.com/oauth/token`. */
  address: z.string().max(MAX_ROUTE_TEXT),
  /** The credential's key. Empty if the token was not found in storage. */
  key: z.string().max(MAX_ROUTE_TEXT),
  /** The request uses the token up. Otherwise the site may only be extending a session. */
  singleUse: z.boolean(),
});
export type RenewalRoute = z.infer<typeof RenewalRoute>;

/** The hosts that a route names: that of its credential, and that to which the request goes. */
export function hostsOfRoute({ address, key }: RenewalRoute): string[] {
  const asked = /^\S+ ([^/#]+)/.exec(address)?.[1];
  return asked ? [hostOfKey(key), asked] : [hostOfKey(key)];
}

const isSameRoute = (a: RenewalRoute, b: RenewalRoute) => a.address === b.address && a.key === b.key;

/** Returns `known` itself if there is nothing new. The oldest routes make room. */
export function withRoutes(known: RenewalRoute[], learned: readonly RenewalRoute[] = []): RenewalRoute[] {
  // A page chooses its storage keys, and the server would turn away a change with a longer one.
  const all = [...known, ...learned.filter(({ key }) => key.length <= MAX_ROUTE_TEXT)];
  const distinct = all.filter((route, at) => all.findIndex((other) => isSameRoute(other, route)) === at);
  return distinct.length === known.length ? known : distinct.slice(-MAX_RENEWAL_ROUTES);
}
