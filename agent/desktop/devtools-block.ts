import type { Connection, Protocol } from 'puppeteer-core';
import { attach } from '../chrome/cdp.ts';
import { within } from '../util/waiting.ts';
import { unawaited } from './unawaited.ts';

const PROBE_MS = 2000;
const LOAD_MS = 5000;
/** Every name under which Chrome's DevTools server answers a page, as the URL parser spells it. */
const LOCAL_HOST =
  /^(?:127\.[\d.]+|0\.0\.0\.0|\[::(?:1|ffff:[\da-f]+:[\da-f]+)?\]|(?:.+\.)?localhost(?:\.localdomain)?\.?)$/;
const REFUSAL = "This is a Chrome's DevTools address, which the Desktop does not open; use that orb's own Desktop.";

/** A development server may have a path `/json` too, so the port is asked what it is. In doubt it is DevTools. */
async function isDevTools(address: string): Promise<boolean> {
  if (!URL.canParse(address)) return false;
  const { protocol, hostname, port, pathname } = new URL(address);
  if (protocol !== 'http:' || !LOCAL_HOST.test(hostname) || !pathname.startsWith('/json')) return false;
  const answers = ['127.0.0.1', '[::1]'].map((host) =>
    fetch(`http://${host}:${port || 80}/json/version`, { signal: AbortSignal.timeout(PROBE_MS), redirect: 'manual' })
      .then(async (answer) => (await answer.text()).includes('webSocketDebuggerUrl'))
      .catch((error: Error) => error.name === 'TimeoutError'),
  );
  return (await Promise.all(answers)).includes(true);
}

/**
 * While a viewer's connection lasts, no page gets a DevTools server's list of tabs, whether its address is typed, linked
 * or redirected to. A guest would otherwise see into other orbs on this machine.
 */
export async function blockDevTools(cdp: Connection): Promise<void> {
  const decide = async ({ requestId, request }: Protocol.Fetch.RequestPausedEvent) => {
    if (!(await isDevTools(request.url))) return cdp.send('Fetch.continueRequest', { requestId });
    const responseHeaders = [{ name: 'content-type', value: 'text/plain' }];
    return cdp.send('Fetch.fulfillRequest', { requestId, responseCode: 403, responseHeaders, body: btoa(REFUSAL) });
  };
  cdp.on('Fetch.requestPaused', (event) => unawaited(decide(event)));
  await cdp.send('Fetch.enable', { patterns: [{ urlPattern: 'http://*/json*' }] });

  // A page may have gone there while nobody watched.
  const { targetInfos } = await cdp.send('Target.getTargets', { filter: [{ type: 'page' }, { type: 'iframe' }] });
  for (const { targetId, url } of targetInfos) {
    if (!(await isDevTools(url))) continue;
    const session = await attach(cdp, targetId);
    const loaded = new Promise((done) => session.once('Page.loadEventFired', done));
    await session.send('Page.enable');
    await session.send('Page.navigate', { url: url.replace(/#.*/, '') });
    // The first picture must not be of the old page.
    if (!(await within(LOAD_MS, loaded))) await cdp.send('Target.closeTarget', { targetId });
  }
}
