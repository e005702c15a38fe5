import { isCredential, isCsrfOrOauthState } from '../../../shared/model/credential.ts';
import { hostOfKey, isInScope } from '../../../shared/model/scope.ts';
import { missedSignOut } from '../../../shared/model/sign-outs.ts';
import type { SiteReplica } from './site-replica.ts';

/**
 * A frame of this orb in which a login is or may be under way.
 * - `loading`: it is not yet known whether the page asks for one.
 * - `loaded`: it did not at first, but its scripts may still put a form up.
 * - `asking`: it shows a login form.
 * - `filling`: someone has lately typed into the form.
 * - `submitted`: the form has been sent, and the next page has not yet shown whether that worked.
 */
export interface LoginPage {
  stage: 'loading' | 'loaded' | 'asking' | 'filling' | 'submitted';
  /** Every host that the frame has passed on its way here, such as an app and its identity provider. */
  hosts: string[];
  /** When it set out. */
  since: number;
}

/** M14: whether Chrome keeps its own value for now, because a login form here may work only with that. */
export function isKeptForLogin(site: SiteReplica, key: string): boolean {
  const { chrome, server, provenance } = site.slots.get(key);
  const pages = [...site.loginPages.values()].filter(({ hosts }) => isInScope(hosts, key));
  if (!chrome || pages.length === 0 || missedSignOut(site.signOuts, site.chromeEpoch, [hostOfKey(key)])) return false;

  return pages.some(({ stage, since }) => {
    const isOwn = site.past.wasWrittenSince(key, since);
    if (server?.login || provenance?.login) {
      // The same login's rotation in another orb must not undo a switch of account before it is recognised.
      return (
        stage === 'submitted' &&
        isOwn &&
        !site.past.wasUndone(key) &&
        !!server &&
        server.loginId === provenance?.loginId
      );
    }
    if (site.past.wasUndone(key)) return false;
    if (stage === 'loading') return isOwn;
    if (stage === 'loaded') return isOwn && !!server?.visitor && site.queue.lost.some(([lost]) => lost === key);
    if (!isCredential(chrome)) return chrome.kind === 'cookie' && (isOwn || isCsrfOrOauthState(chrome));
    // A form that is merely open gives way to what may be a login that nobody recognised.
    return stage === 'asking' ? !!(server ?? provenance)?.visitor : chrome.kind === 'cookie' || isOwn;
  });
}
