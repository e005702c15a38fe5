import { isCredential } from '../../../shared/model/credential.ts';
import { isCookieKey } from '../../../shared/model/item.ts';
import { isInScope, type Scope } from '../../../shared/model/scope.ts';
import type { Edit } from './burst.ts';
import type { SiteReplica } from './site-replica.ts';
import { baseOf } from './slots.ts';

/**
 * M14: a login wins whole, so beside its own edits it carries the visitor's cookies that it was made with. The site
 * may have promoted one of them, while another orb's visitor has replaced it in the profile.
 */
export function editsOfLogin(site: SiteReplica, edits: Edit[], scope: Scope): Edit[] {
  const edited = new Set(edits.map(({ key }) => key));
  const others = [...site.slots.credentials].filter((key) => !edited.has(key) && isInScope(scope, key));
  const added = others.flatMap((key): Edit[] => {
    const slot = site.slots.get(key);
    const { chrome, provenance, missing } = slot;
    const old = baseOf(slot);
    // After a clearing, the profile's old sign-in must not join the new one.
    if (site.isCleared && old && !chrome) return [{ key, old, item: null }];
    const isCarried =
      isCookieKey(key) && isCredential(chrome) && !provenance?.login && !missing && !site.past.wasUndone(key);
    return isCarried ? [{ key, old, item: chrome, isCarried }] : [];
  });
  if (site.isCleared) site.rejoin();
  return [...edits, ...added];
}

/** The cookies that came with a page which turned out to be a login form, as edits that change nothing. */
export function visitorsCookies(site: SiteReplica, hosts: Scope, since: number): Edit[] {
  return [...site.slots.credentials].flatMap((key) => {
    const { chrome, provenance, kept } = site.slots.get(key);
    const isNew = isCookieKey(key) && isInScope(hosts, key) && site.past.wasWrittenSince(key, since);
    const isUnmarked = isCredential(chrome) && !provenance?.login && !provenance?.visitor;
    return isNew && isUnmarked && !kept && !site.past.wasUndone(key) ? [{ key, old: chrome, item: chrome }] : [];
  });
}
