import { isCredential } from '../../../../shared/model/credential.ts';
import { isCookieKey } from '../../../../shared/model/item.ts';
import { isInScope, type Scope } from '../../../../shared/model/scope.ts';
import type { Edit } from '../evidence/burst.ts';
import { baseOf } from './key-states.ts';
import type { SiteReplica } from './site-replica.ts';

/**
 * M14: adds the visitor's cookies that a login was made with to its edits. The site may have promoted one of them to a
 * session, while another orb's visitor has replaced it in the profile.
 */
export function editsOfLogin(site: SiteReplica, edits: Edit[], scope: Scope): Edit[] {
  const edited = new Set(edits.map(({ key }) => key));
  const others = [...site.keyStates.credentials].filter((key) => !edited.has(key) && isInScope(scope, key));
  const added = others.flatMap((key): Edit[] => {
    const keyState = site.keyStates.get(key);
    const { chrome, provenance, missing } = keyState;
    const old = baseOf(keyState);
    // After a clearing, the profile's old sign-in must not join the new one.
    if (site.isCleared && old && !chrome) return [{ key, old, item: null }];
    const isCarried =
      isCookieKey(key) && isCredential(chrome) && !provenance?.login && !missing && !site.history.wasUndone(key);
    return isCarried ? [{ key, old, item: chrome, isCarried }] : [];
  });
  if (site.isCleared) site.rejoin();
  return [...edits, ...added];
}

/** The cookies that came with a page which turned out to be a login form, as edits that change nothing. */
export function visitorsCookies(site: SiteReplica, hosts: Scope, since: number): Edit[] {
  return [...site.keyStates.credentials].flatMap((key) => {
    const { chrome, provenance, localOnly } = site.keyStates.get(key);
    const isNew = isCookieKey(key) && isInScope(hosts, key) && site.history.wasWrittenSince(key, since);
    const isUnmarked = isCredential(chrome) && !provenance?.login && !provenance?.visitor;
    return isNew && isUnmarked && !localOnly && !site.history.wasUndone(key)
      ? [{ key, old: chrome, item: chrome }]
      : [];
  });
}
