import { isCredential, isCsrfOrOauthState } from '../../../../shared/model/credential.ts';
import { hostOfKey, isInScope } from '../../../../shared/model/scope.ts';
import { missedSignOut } from '../../../../shared/model/sign-outs.ts';
import type { SiteReplica } from './site-replica.ts';

/** M14: whether Chrome keeps its own value for now, because a login form here may work only with that. */
export function isPinnedByLoginForm(site: SiteReplica, key: string): boolean {
  const { chrome, server, provenance } = site.keyStates.get(key);
  const pages = [...site.loginPages.values()].filter(({ hosts }) => isInScope(hosts, key));
  if (!chrome || pages.length === 0 || missedSignOut(site.signOuts, site.chromeEpoch, [hostOfKey(key)])) return false;

  return pages.some(({ stage, since }) => {
    const isOwn = site.history.wasWrittenSince(key, since);
    if (server?.login || provenance?.login) {
      // The same login's rotation in another orb must not undo a switch of account before it is recognised.
      return (
        stage === 'submitted' &&
        isOwn &&
        !site.history.wasUndone(key) &&
        !!server &&
        server.loginId === provenance?.loginId
      );
    }
    if (site.history.wasUndone(key)) return false;
    if (stage === 'loading') return isOwn;
    if (stage === 'loaded') return isOwn && !!server?.visitor && site.queue.lost.some(([lost]) => lost === key);
    if (!isCredential(chrome)) return chrome.kind === 'cookie' && (isOwn || isCsrfOrOauthState(chrome));
    // An untouched form keeps only visitors' cookies: any other may come from a login that was not recognised.
    return stage === 'asking' ? !!(server ?? provenance)?.visitor : chrome.kind === 'cookie' || isOwn;
  });
}
