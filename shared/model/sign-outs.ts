import * as z from 'zod';
import { Epoch } from './change.ts';
import { overlaps, type Scope, WHOLE_SITE } from './scope.ts';

const MAX_HOSTS = 64;

/** For each host that was signed out, the epoch that began with its last sign-out. Oldest first. */
export const SignOuts = z.array(z.tuple([z.string(), Epoch]));
export type SignOuts = z.infer<typeof SignOuts>;

/** Format 1 stored only a site's epoch, so all of its sign-outs apply to the whole site. */
export function signOutsOf({ epoch, signOuts }: { epoch: number; signOuts?: SignOuts }): SignOuts {
  return signOuts ?? (epoch > 0 ? [[WHOLE_SITE, epoch]] : []);
}

/** Adds a sign-out. Past the limit, the oldest ones are merged into one for the whole site. */
export function withSignOut(signOuts: SignOuts, scope: Scope, epoch: number): SignOuts {
  const added = scope.map((host): SignOuts[number] => [host, epoch]);
  if (scope.includes(WHOLE_SITE)) return added;
  const all = [...signOuts.filter(([host]) => !scope.includes(host)), ...added];
  return all.length < MAX_HOSTS ? all : withoutOldest(all, all.length - MAX_HOSTS + 1);
}

/** Merges the oldest `count` sign-outs into one for the whole site, so that M7 still holds for their hosts. */
export function withoutOldest(signOuts: SignOuts, count: number): SignOuts {
  const newestDropped = signOuts[count - 1];
  return newestDropped ? [[WHOLE_SITE, newestDropped[1]], ...signOuts.slice(count)] : signOuts;
}

/** The hosts that have been signed out since this epoch. */
export function signedOutSince(signOuts: SignOuts, epoch: number): Scope {
  return signOuts.flatMap(([host, at]) => (at > epoch ? host : []));
}

export function missedSignOut(signOuts: SignOuts, epoch: number, scope: Scope): boolean {
  return overlaps(signedOutSince(signOuts, epoch), scope);
}
