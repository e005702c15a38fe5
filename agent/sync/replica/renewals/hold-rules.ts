import { ANY_ADDRESS } from '../../../../shared/model/renewal-routes.ts';
import type { SiteReplica } from '../site-replica.ts';
import { isRefreshCookie } from './plan.ts';

/** Which requests of a site's pages Chrome holds for the agent to look at. */
export interface HoldRule {
  /** Holding slows a page's load, so it begins only afterwards where nothing suggests a single-use token. */
  whileLoading: boolean;
  /** The learned addresses, which are held beside those of the usual shapes. */
  addresses: string[];
}

/** Undefined for a site on which nobody can be signed in. A visitor's cookie counts, since that mark can be wrong. */
export function holdRuleOf({ slots, routes }: SiteReplica): HoldRule | undefined {
  const credentials = [...slots.heldCredentials()];
  if (credentials.length === 0) return undefined;
  const sessions = credentials.filter(([key, item]) => !slots.get(key).provenance?.visitor || isRefreshCookie(item));
  if (sessions.length === 0 && !routes.some(({ key, singleUse }) => singleUse && slots.credentials.has(key)))
    return { whileLoading: false, addresses: [] };
  const rewritten = routes.flatMap(({ address, key }) => (address === ANY_ADDRESS ? key : []));
  const addresses = routes.flatMap(({ address, key }) => (rewritten.includes(key) ? [] : address));
  const hasRefreshToken = sessions.some(([, item]) => isRefreshCookie(item) || /refresh/i.test(item.name + item.value));
  return {
    whileLoading: hasRefreshToken || routes.some(({ singleUse }) => singleUse) || addresses.length > 0,
    addresses,
  };
}
