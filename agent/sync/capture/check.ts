import { setTimeout as sleep } from 'node:timers/promises';
import type { CDPSession, Connection } from 'puppeteer-core';
import { evaluate, openHidden } from '../../chrome/cdp.ts';
import { type LoginForm, loginFormOf } from '../../chrome/login-form-script.ts';
import { Failure } from '../../util/failure.ts';
import { within } from '../../util/waiting.ts';
import { asksToLogIn, type Landing } from './landing.ts';

const LOAD_MS = 30_000;
/** A page is finished once it has loaded, and has made no request or navigation for this long. */
const QUIET_MS = 1000;
/** A page that polls is never quiet. */
const MAX_SETTLE_MS = 6000;
const POLL_MS = 100;

/** Collects a hidden page's redirects and requests. */
function follow(session: CDPSession, frameId: string) {
  const visit = { urls: [] as string[], status: 0, wasRefused: false, activeAt: Date.now(), loadedAt: 0, error: '' };
  const open = new Map<string, boolean>();
  session.on('Network.requestWillBeSent', (event) => {
    const isPage = event.type === 'Document' && event.frameId === frameId;
    if (isPage) Object.assign(visit, { urls: [...visit.urls, event.request.url], loadedAt: 0, wasRefused: false });
    if (isPage || ['XHR', 'Fetch', 'Script'].includes(event.type ?? '')) open.set(event.requestId, isPage);
  });
  session.on('Network.responseReceived', ({ requestId, response }) => {
    if (open.get(requestId)) visit.status = response.status;
    else if (open.has(requestId)) visit.wasRefused ||= response.status === 401;
  });
  const finish = ({
    requestId,
    errorText = '',
    canceled,
  }: {
    requestId: string;
    errorText?: string;
    canceled?: boolean;
  }) => {
    if (open.get(requestId))
      visit.error = canceled || /HTTP_RESPONSE_CODE|AUTH_CREDENTIALS/.test(errorText) ? '' : errorText;
    if (open.get(requestId) && /AUTH_CREDENTIALS/.test(errorText)) visit.status = 401;
    if (open.delete(requestId)) visit.activeAt = Date.now();
  };
  session.on('Network.loadingFinished', finish);
  session.on('Network.loadingFailed', finish);
  session.on('Page.domContentEventFired', () => Object.assign(visit, { loadedAt: Date.now(), activeAt: Date.now() }));
  session.on('Page.javascriptDialogOpening', () =>
    session.send('Page.handleJavaScriptDialog', { accept: false }).catch(() => {}),
  );
  const isFinished = () =>
    visit.loadedAt > 0 &&
    ((open.size === 0 && Date.now() - visit.activeAt > QUIET_MS) || Date.now() - visit.loadedAt > MAX_SETTLE_MS);
  return { visit, isFinished };
}

/** An isolated world keeps the check invisible to the site (L7). A page that is navigating has no answer. */
async function formIn(session: CDPSession, frameId: string): Promise<LoginForm> {
  const read = async () => {
    const { executionContextId } = await session.send('Page.createIsolatedWorld', { frameId, worldName: 'check' });
    return evaluate<LoginForm>(session, `(${loginFormOf})()`, executionContextId);
  };
  return (await within(QUIET_MS, read()).catch(() => undefined)) ?? 'none';
}

/** Visits an address in a page with no tab. `prepare` is called with that page's target before it navigates. */
export async function visitUnseen(
  cdp: Connection,
  url: string,
  prepare: (targetId: string) => Promise<void>,
): Promise<Landing> {
  const { targetId, session } = await openHidden(cdp, 'about:blank');
  try {
    const { visit, isFinished } = follow(session, targetId);
    await Promise.all([session.send('Page.enable'), session.send('Network.enable'), prepare(targetId)]);
    // A cached copy would say nothing about the session.
    await session.send('Network.setCacheDisabled', { cacheDisabled: true });
    const deadline = Date.now() + LOAD_MS;
    const navigation = await within(LOAD_MS, session.send('Page.navigate', { url }, { timeout: 0 }));
    if (navigation?.isDownload) return { ...visit, form: 'none', isCheck: true };
    while (!visit.error && Date.now() < deadline) {
      const form = visit.loadedAt ? await formIn(session, targetId) : 'none';
      const landing: Landing = { ...visit, form, isCheck: true };
      if (isFinished() || (form !== 'none' && visit.loadedAt && asksToLogIn(landing))) return landing;
      await sleep(POLL_MS);
    }
    throw new Failure(
      `The page did not load (${visit.error || 'no answer in 30 seconds'}), so the sign-in was not checked; check the address and this orb's network.`,
    );
  } finally {
    await cdp.send('Target.closeTarget', { targetId }).catch(() => {});
  }
}
