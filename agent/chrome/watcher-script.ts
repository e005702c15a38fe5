import type { HoldReport } from './hold-script.ts';
import type { PageMessage } from './page-script.ts';

export interface CookieReport {
  type: 'cookie';
  change: chrome.cookies.CookieChangeInfo;
}

/** One hop of a request, reported when its response's headers arrive: before any cookie that it sets. */
export interface ResponseReport {
  type: 'response';
  /** The hops of a redirect share it. */
  requestId: string;
  url: string;
  method: string;
  isNavigation: boolean;
  /** The tab and the frame within it. A tab's top frame has the number 0. */
  frame: string;
  initiator?: string;
  startedAt: number;
  body: string;
  requestHeaders: [name: string, value: string][];
  status: number;
  responseHeaders: [name: string, value: string][];
}

/** Every cookie of this request's latest response has been reported. */
export interface StoredReport {
  type: 'stored';
  requestId: string;
  url: string;
}

/** A message from a page's script, `gone` when its port has closed, or `closed` when its tab has. */
export interface PageReport {
  type: 'page';
  frame: string;
  document: string;
  url: string;
  message: PageMessage | { is: 'gone' | 'closed' };
}

export type Report = CookieReport | ResponseReport | StoredReport | PageReport | HoldReport;

/** Runs in the extension's hidden page, and reports through the binding `report`. */
export async function watch(storagePagePath: string, pageScript: string): Promise<void> {
  const MAX_BODY = 8192;
  const send = (report: Report) =>
    (globalThis as unknown as { report(json: string): void }).report(JSON.stringify(report));
  const pick = (headers: chrome.webRequest.HttpHeader[] = [], names: RegExp) =>
    headers
      .filter(({ name }) => names.test(name))
      .map(({ name, value = '' }): [string, string] => [name.toLowerCase(), value]);

  chrome.cookies.onChanged.addListener((change) => send({ type: 'cookie', change }));

  chrome.runtime.onConnect.addListener((port) => {
    const { tab, frameId, documentId: document = '', url = '' } = port.sender ?? {};
    const pass = (message: PageReport['message']) => {
      void chrome.runtime.lastError;
      if (tab) send({ type: 'page', frame: `${tab.id}:${frameId}`, document, url, message });
    };
    port.onMessage.addListener(pass);
    port.onDisconnect.addListener(() => pass({ is: 'gone' }));
  });
  chrome.tabs.onRemoved.addListener((tabId) =>
    send({ type: 'page', frame: `${tabId}:0`, document: '', url: '', message: { is: 'closed' } }),
  );
  // Pages that were open before this agent started have no script that can reach it.
  for (const { id: tabId = 0 } of await chrome.tabs.query({ url: ['http://*/*', 'https://*/*'] }))
    chrome.scripting.executeScript({ target: { tabId, allFrames: true }, files: [pageScript] }).catch(() => {});

  // Listening to images and scripts too would slow every page down.
  const filter: chrome.webRequest.RequestFilter = {
    urls: ['http://*/*', 'https://*/*'],
    types: ['main_frame', 'sub_frame', 'xmlhttprequest', 'ping'],
  };
  const hops = new Map<string, { startedAt: number; body: string; headers: [string, string][]; stores?: boolean }>();

  chrome.webRequest.onBeforeRequest.addListener(
    ({ requestId, url, timeStamp, requestBody }) => {
      const bytes = requestBody?.raw?.[0]?.bytes;
      const body = bytes
        ? new TextDecoder().decode(bytes.slice(0, MAX_BODY))
        : JSON.stringify(requestBody?.formData ?? '');
      if (!url.includes(storagePagePath))
        hops.set(requestId, { startedAt: timeStamp, body: body.slice(0, MAX_BODY), headers: [] });
      return undefined;
    },
    filter,
    ['requestBody'],
  );
  chrome.webRequest.onSendHeaders.addListener(
    ({ requestId, requestHeaders }) => {
      const hop = hops.get(requestId);
      if (hop) hop.headers = pick(requestHeaders, /^cookie$|auth|token|session|key|refresh/i);
    },
    filter,
    ['requestHeaders', 'extraHeaders'],
  );
  chrome.webRequest.onHeadersReceived.addListener(
    ({ requestId, url, method, type, tabId, frameId, initiator, statusCode, responseHeaders: all }) => {
      const hop = hops.get(requestId);
      if (!hop) return undefined;
      const responseHeaders = pick(all, /^(?:set-cookie|location|clear-site-data)$/i);
      hop.stores = responseHeaders.some(([name]) => name !== 'location');
      const { startedAt, body, headers: requestHeaders } = hop;
      const isNavigation = type.endsWith('frame');
      send({
        type: 'response',
        requestId,
        url,
        method,
        isNavigation,
        frame: `${tabId}:${frameId}`,
        initiator,
        startedAt,
        body,
        requestHeaders,
        status: statusCode,
        responseHeaders,
      });
      return undefined;
    },
    filter,
    ['responseHeaders', 'extraHeaders'],
  );
  const end = ({ requestId, url }: { requestId: string; url: string }) => {
    // The cookie store works in order, so this read returns after the response's writes.
    if (hops.get(requestId)?.stores)
      chrome.cookies.get({ url, name: '-' }).finally(() => send({ type: 'stored', requestId, url }));
    hops.delete(requestId);
  };
  chrome.webRequest.onResponseStarted.addListener(end, filter);
  chrome.webRequest.onBeforeRedirect.addListener(end, filter);
  chrome.webRequest.onErrorOccurred.addListener(end, filter);

  await roundTrip();

  function roundTrip() {
    return chrome.cookies.get({ url: 'https://amp-profile.invalid/', name: '-' });
  }
  Object.assign(globalThis, { roundTrip });
}
