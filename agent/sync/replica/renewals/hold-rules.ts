import { ANY_ADDRESS } from '../../../../shared/model/renewal-routes.ts';
import type { HoldRule } from '../../../chrome/held-request.ts';
import { isRefreshCookie } from '../evidence/tokens.ts';
import type { SiteReplica } from '../site/site-replica.ts';

/** Undefined for a site on which nobody can be signed in. A visitor's cookie counts, since that mark can be wrong. */
export function holdRuleOf({ keyStates, routes }: SiteReplica): HoldRule | undefined {
  const credentials = [...keyStates.heldCredentials()];
  if (credentials.length === 0) return undefined;
  const sessions = credentials.filter(
    ([key, item]) => !keyStates.get(key).provenance?.visitor || isRefreshCookie(item),
  );
  if (sessions.length === 0 && !routes.some(({ key, singleUse }) => singleUse && keyStates.credentials.has(key)))
    return { whileLoading: false, addresses: [] };
  const rewritten = routes.flatMap(({ address, key }) => (address === ANY_ADDRESS ? key : []));
  const addresses = routes.flatMap(({ address, key }) => (rewritten.includes(key) ? [] : address));
  const hasRefreshToken = sessions.some(([, item]) => isRefreshCookie(item) || /refresh/i.test(item.name + item.value));
  return {
    whileLoading: hasRefreshToken || routes.some(({ singleUse }) => singleUse) || addresses.length > 0,
    addresses,
  };
}
