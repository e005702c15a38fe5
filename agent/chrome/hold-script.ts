import type { Protocol } from 'puppeteer-core';
import type { Answer, Follow, HeldRequest, HoldRule, RequestDecision } from './held-request.ts';

export type HoldReport =
  | { type: 'held'; request: HeldRequest }
  /** The agent did not answer in time, so the request has gone out as it was. */
  | { type: 'expired'; id: string }
  /** With no answer, the request failed or its page is gone. */
  | { type: 'answered'; id: string; answer?: Answer };

/** What the agent can call in the page once `holdRequests` has run. */
export interface Holder {
  attach(targetId: string): Promise<void>;
  setRules(changed: [site: string, rule: HoldRule | null][]): Promise<void>;
  release(decision: RequestDecision): void;
}

/**
 * Runs in the extension's hidden page, which has a DevTools connection of its own as `cdp`. It holds the requests that
 * may renew a token until the agent releases them. It runs here, not in the agent, so that its time-out holds when
 * the agent hangs. Holding is switched on page by page, since every request of such a page pays for it.
 */
export async function holdRequests(defaultContextId: string | undefined): Promise<void> {
  const [MAX_HOLD_MS, PAUSE_MS, MAX_BODY] = [9700, 2000, 65_536];
  const USUAL_WORDS = ['oken', 'efresh', 'enew', 'otate'];
  const TOKEN_ANSWER = /^(?:application\/(?:(?:[\w.-]+\+)?json|x-www-form-urlencoded)|text\/plain)\s*(?:;|$)/i;
  const page = globalThis as unknown as {
    cdp: { send(json: string): void; onmessage(json: string): void };
    report(json: string): void;
    holder: Holder;
  };
  const report = (message: HoldReport) => page.report(JSON.stringify(message));

  let commandCount = 0;
  const replies = new Map<number, (result: unknown) => void>();
  /** Resolves with undefined if Chrome refuses, as it does when the target or the request is gone. */
  function command<Result = object>(
    method: string,
    params: object = {},
    sessionId?: string,
  ): Promise<Result | undefined> {
    page.cdp.send(JSON.stringify({ id: ++commandCount, method, params, sessionId }));
    return new Promise((resolve) => replies.set(commandCount, resolve as (result: unknown) => void));
  }

  interface Target {
    id: string;
    isWorker: boolean;
    url: string;
    /** Where it is going, from the start of a navigation until that has loaded. */
    loading?: string;
    holds: 'nothing' | 'usual' | 'all';
    /** Holding that begins in the middle of a navigation may reach only the document that is being left. */
    beganLate?: boolean;
  }
  interface Held {
    sessionId: string;
    request: Protocol.Network.Request;
    /** Set while it waits for the agent. */
    timer?: ReturnType<typeof setTimeout>;
    follow?: Follow;
    /** Its address, if the agent changed that. */
    sentUrl?: string;
    /** What `webRequest` calls it, once it has gone out. */
    webId?: string;
  }
  const rules = new Map<string, HoldRule>();
  const targets = new Map<string, Target>();
  const held = new Map<string, Held>();
  let hasAnyToken = false;

  function ruleFor(url: string | undefined): HoldRule | undefined {
    const labels = url?.startsWith('http') ? new URL(url).hostname.split('.') : [];
    return labels.map((_, at) => rules.get(labels.slice(at).join('.'))).find(Boolean);
  }

  async function adjust(sessionId: string, again = false): Promise<void> {
    const target = targets.get(sessionId);
    if (!target) return;
    const { url, loading } = target;
    // Hold requests in blank tabs already, since a first page may renew before a command from here would arrive.
    const isBlank = !(loading ?? url).startsWith('http');
    const holdsAll = ruleFor(url)?.whileLoading || ruleFor(loading)?.whileLoading || (isBlank && hasAnyToken);
    const holds = holdsAll ? 'all' : ruleFor(url) && !loading ? 'usual' : 'nothing';
    const isInUse = [...held.values()].some((request) => request.sessionId === sessionId);
    if (holds === 'nothing' ? target.holds === holds || isInUse : target.holds === holds && !again) return;
    if (!again) target.beganLate = target.holds === 'nothing' && !!loading;
    target.holds = holds;
    const addresses = holds === 'all' ? ['*'] : USUAL_WORDS.map((word) => `*${word}*`);
    const patterns = addresses.flatMap((urlPattern) =>
      ['XHR', 'Document'].map((resourceType) => ({ urlPattern, resourceType })),
    );
    await (holds === 'nothing'
      ? command('Fetch.disable', {}, sessionId)
      : command('Fetch.enable', { patterns }, sessionId));
  }

  function attachToAll(types: string[], sessionId?: string) {
    const filter = types.map((type) => ({ type }));
    return command(
      'Target.setAutoAttach',
      { autoAttach: true, waitForDebuggerOnStart: true, flatten: true, filter },
      sessionId,
    );
  }

  async function onAttached(
    { sessionId, targetInfo }: Protocol.Target.AttachedToTargetEvent,
    parent?: string,
  ): Promise<void> {
    const { targetId: id, type, url, browserContextId } = targetInfo;
    const isWorker = type.endsWith('worker');
    // A service worker runs for as long as anyone is attached to it.
    const isWanted = browserContextId === defaultContextId && (!isWorker || !!ruleFor(url)?.whileLoading);
    if (isWanted) {
      targets.set(sessionId, { id, isWorker, url, holds: 'nothing' });
      void adjust(sessionId);
      if (!isWorker) void Promise.all([command('Page.enable', {}, sessionId), attachToAll(['iframe'], sessionId)]);
    }
    await command('Runtime.runIfWaitingForDebugger', {}, sessionId);
    if (!isWanted) await command('Target.detachFromTarget', { sessionId }, parent);
  }

  /** Workers from which we detached before their site had a token. */
  async function attachToWorkers(): Promise<void> {
    const filter = [{ type: 'service_worker' }, { type: 'shared_worker' }];
    const found = await command<Protocol.Target.GetTargetsResponse>('Target.getTargets', { filter });
    for (const { targetId, url } of found?.targetInfos ?? []) {
      const isAttached = [...targets.values()].some(({ id }) => id === targetId);
      if (!isAttached && ruleFor(url)?.whileLoading) void command('Target.attachToTarget', { targetId, flatten: true });
    }
  }

  function mayRenew({ method, url, postData = '' }: Protocol.Network.Request, pageUrl: string): boolean {
    const found = [ruleFor(pageUrl), ruleFor(url)].flatMap((rule) => rule ?? []);
    if (method === 'OPTIONS' || found.length === 0 || postData.length > MAX_BODY) return false;
    const { hostname, pathname, search } = new URL(url);
    if (USUAL_WORDS.some((word) => pathname.includes(word)) || /refresh/i.test(search + postData)) return true;
    return found.some(({ addresses }) =>
      addresses.some((address) => {
        const [path = '', operation = ''] = address.split('#');
        const [wanted, given] = [path.split('/'), `${method} ${hostname}${pathname}`.split('/')];
        const isSamePath =
          wanted.length === given.length && wanted.every((part, at) => part === '*' || part === given[at]);
        return isSamePath && postData.includes(operation);
      }),
    );
  }

  function startTimer(id: string, request: Held): void {
    const dueAt = Date.now() + MAX_HOLD_MS;
    request.timer = setTimeout(() => {
      // The whole orb was paused, so give the agent its full time again.
      if (Date.now() - dueAt > PAUSE_MS) return startTimer(id, request);
      report({ type: 'expired', id });
      release({ id, do: 'send', follow: 'status' });
    }, MAX_HOLD_MS);
  }

  function onRequest({ requestId: id, request }: Protocol.Fetch.RequestPausedEvent, sessionId: string): void {
    const { Origin, Referer } = request.headers;
    const pageUrl =
      [Origin, Referer, targets.get(sessionId)?.url].find((url) => url?.startsWith('http')) ?? request.url;
    if (!mayRenew(request, pageUrl)) return void command('Fetch.continueRequest', { requestId: id }, sessionId);
    const waiting = { sessionId, request };
    held.set(id, waiting);
    startTimer(id, waiting);
    const { url, method, headers, postData: body } = request;
    report({ type: 'held', request: { id, url, method, headers, body, pageUrl } });
  }

  async function release(decision: RequestDecision): Promise<void> {
    const { id: requestId } = decision;
    const request = held.get(requestId);
    if (!request?.timer) return;
    clearTimeout(request.timer);
    request.timer = undefined;
    if (decision.do === 'fail') {
      await command('Fetch.failRequest', { requestId, errorReason: 'ConnectionFailed' }, request.sessionId);
      return forget(requestId);
    }
    const { url, body, headers } = decision.changed ?? {};
    Object.assign(request, { follow: decision.follow, sentUrl: url });
    const params = {
      requestId,
      url,
      postData: body && btoa(Array.from(new TextEncoder().encode(body), (byte) => String.fromCharCode(byte)).join('')),
      headers: headers && Object.entries(headers).map(([name, value]) => ({ name, value })),
      interceptResponse: !!decision.follow,
    };
    const wentOut = await command('Fetch.continueRequest', params, request.sessionId);
    // The page aborted the request before it was sent. 499 is nginx's status for that.
    if (!wentOut) finish(requestId, { status: 499, headers: [] });
    else if (!decision.follow) forget(requestId);
  }

  async function onResponse(event: Protocol.Fetch.RequestPausedEvent, sessionId: string): Promise<void> {
    const { requestId, responseStatusCode: status, responseHeaders = [] } = event;
    const headers = responseHeaders.map(({ name, value }): [string, string] => [name.toLowerCase(), value]);
    const { 'content-type': type = '', 'content-length': length } = Object.fromEntries(headers);
    const follow = held.get(requestId)?.follow ?? 'status';
    const isShort = length ? Number(length) <= MAX_BODY : follow === 'body' && TOKEN_ANSWER.test(type);
    const isShortText = !!status && status < 300 && isShort && !/stream|html/.test(type);
    const read =
      isShortText && follow !== 'status'
        ? await command<Protocol.Fetch.GetResponseBodyResponse>('Fetch.getResponseBody', { requestId }, sessionId)
        : undefined;
    const body = read && (read.base64Encoded ? atob(read.body) : read.body).slice(0, MAX_BODY);
    if (held.has(requestId))
      report({ type: 'answered', id: requestId, answer: status ? { status, headers, body } : undefined });
    await command('Fetch.continueRequest', { requestId }, sessionId);
    forget(requestId);
  }

  function finish(id: string, answer?: Answer): void {
    if (held.has(id)) report({ type: 'answered', id, answer });
    forget(id);
  }

  function forget(id: string): void {
    const request = held.get(id);
    clearTimeout(request?.timer);
    held.delete(id);
    if (request) void adjust(request.sessionId);
  }

  function onNavigation(
    method: string,
    params: { frameId?: string; url?: string; frame?: Protocol.Page.Frame },
    sessionId: string,
  ) {
    const target = targets.get(sessionId);
    if (!target || target.id !== (params.frameId ?? params.frame?.id)) return;
    if (method === 'Page.frameStartedNavigating') target.loading = params.url;
    else if (method === 'Page.frameNavigated') target.url = target.loading = params.frame?.url ?? '';
    else if (method === 'Page.frameStoppedLoading' || method === 'Page.navigatedWithinDocument')
      target.loading = undefined;
    else return;
    const again = target.beganLate && method !== 'Page.frameStartedNavigating';
    // The browser process learns of a new document just after the page does. The first round trip waits for that.
    void adjust(sessionId, again).then(() => adjust(sessionId, again));
    if (method === 'Page.frameStoppedLoading') target.beganLate = false;
    if (method === 'Page.frameNavigated' && ruleFor(target.url)?.whileLoading) void attachToWorkers();
  }

  page.cdp.onmessage = (json) => {
    const { id, result, method, params, sessionId } = JSON.parse(json);
    if (id) {
      replies.get(id)?.(result);
      replies.delete(id);
    } else if (method === 'Fetch.requestPaused') {
      (params.responseStatusCode || params.responseErrorReason ? onResponse : onRequest)(params, sessionId);
    } else if (method === 'Target.attachedToTarget') {
      void onAttached(params, sessionId);
    } else if (method === 'Target.detachedFromTarget') {
      targets.delete(params.sessionId);
      for (const [requestId, request] of held) if (request.sessionId === params.sessionId) finish(requestId);
    } else {
      onNavigation(method, params, sessionId);
    }
  };

  // DevTools says nothing of a request that its page gives up after it has gone out. `webRequest` does, by its own ID.
  const filter: chrome.webRequest.RequestFilter = {
    urls: ['http://*/*', 'https://*/*'],
    types: ['main_frame', 'sub_frame', 'xmlhttprequest'],
  };
  const unmatched = (method: string, url: string) =>
    [...held].filter(
      ([, { request, sentUrl, webId }]) => !webId && request.method === method && [request.url, sentUrl].includes(url),
    );
  // With `extraHeaders`, this comes only once a request has been released.
  chrome.webRequest.onSendHeaders.addListener(
    ({ requestId, method, url }) => {
      const [, sent] = unmatched(method, url).find(([, { timer }]) => !timer) ?? [];
      if (sent) sent.webId = requestId;
    },
    filter,
    ['extraHeaders'],
  );
  chrome.webRequest.onErrorOccurred.addListener(({ requestId, method, url }) => {
    const known = [...held].find(([, { webId }]) => webId === requestId);
    if (known) return finish(known[0]);
    const same = unmatched(method, url);
    if (same.every(([, { timer }]) => !timer)) for (const [id] of same) finish(id);
  }, filter);

  page.holder = {
    async attach(targetId) {
      const attached = await command<{ sessionId: string }>('Target.attachToTarget', { targetId, flatten: true });
      if (attached) await adjust(attached.sessionId, true);
    },
    release,
    async setRules(changed) {
      for (const [site, rule] of changed) rule ? rules.set(site, rule) : rules.delete(site);
      hasAnyToken = [...rules.values()].some(({ whileLoading }) => whileLoading);
      // A page that shows a dialog does not answer, so none is waited for.
      for (const sessionId of targets.keys()) void adjust(sessionId);
      if (changed.some(([, rule]) => rule?.whileLoading)) await attachToWorkers();
    },
  };
  await attachToAll(['page', 'service_worker', 'shared_worker']);
}
