import { isLoopback } from '../../shared/model/never-sync.ts';
import { hostOfUrl, siteOfHost } from '../../shared/model/site.ts';
import type { AskedSignIn } from '../../shared/protocol/requests.ts';
import { Failure } from '../util/failure.ts';
import type { Orb } from './orb.ts';

const CATCH_UP_MS = 10_000;

/** `ask` (P12): makes or joins the request, and opens its address in a tab for the owner. */
export async function ask(orb: Orb, url: string, reason: string | undefined): Promise<AskedSignIn> {
  const { uplink, lifeCycle, settings } = orb;
  if (settings.insideOrb && isLoopback(hostOfUrl(url) ?? ''))
    throw new Failure(
      "Loopback hosts are this orb's own, so no profile keeps a sign-in there; sign in yourself, or set AMP_ORB=0.",
    );
  await lifeCycle.converge();
  // The server checks the address first, so that a refused one is never opened.
  const asked = await uplink.client.askToSignIn({ url, reason });
  const cdp = lifeCycle.browser?.chrome.cdp;
  if (asked.state !== 'open' || !cdp) return asked;
  const { targetInfos } = await cdp.send('Target.getTargets');
  if (targetInfos.some(({ targetId }) => targetId === asked.tabId)) return asked;
  const { targetId } = await cdp.send('Target.createTarget', { url: url.trim(), background: true });
  return uplink.client.askToSignIn({ url, reason, tabId: targetId });
}

/** Waits a while for a request to end. When it ends well, this returns only once Chrome has the sign-in. */
export async function awaitAnswer(orb: Orb, id: string, url: string): Promise<AskedSignIn> {
  const asked = await orb.uplink.client.awaitSignIn(id);
  const { current } = orb.profiles;
  if (!current || asked.state === 'open' || asked.state === 'declined') return asked;
  const { replica } = current;
  // The answer can overtake the update on the socket. Subscribing again returns only after that has arrived.
  if (replica.server.isSynced) replica.server.subscribe();
  if (replica.clearedSites.includes(siteOfHost(hostOfUrl(url) ?? ''))) replica.rejoin();
  orb.uplink.retry();
  current.step();
  const hasArrived = await orb.conditions.until(() => replica.server.isSynced && !replica.isWriting, CATCH_UP_MS);
  // For this orb the request is not over yet, so the command goes on waiting.
  return hasArrived ? asked : { ...asked, state: 'open' };
}
