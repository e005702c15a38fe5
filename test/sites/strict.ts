import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { startSite } from '../support/site.ts';

/** Long enough for requests that start together to overlap. */
const ANSWER_MS = 100;

/** Runs in the page and in its service worker. `renew` gives `renewed`, `refused` or `failed`. */
function app({ carrier, store, address }) {
  const answer = (request) => new Promise((done) => request.addEventListener('success', () => done(request.result)));
  async function inDatabase(work) {
    const opening = indexedDB.open('app');
    opening.onupgradeneeded = () => opening.result.createObjectStore('auth');
    const database = await answer(opening);
    const transaction = database.transaction('auth', 'readwrite');
    const request = work(transaction.objectStore('auth'));
    await new Promise((done) => transaction.addEventListener('complete', done));
    database.close();
    return request.result;
  }
  const local = {
    read: () => JSON.parse(localStorage.auth ?? 'null'),
    write: (tokens) =>
      tokens ? localStorage.setItem('auth', JSON.stringify(tokens)) : localStorage.removeItem('auth'),
  };
  const reverse = (text) => [...text].reverse().join('');
  let remembered;
  const { read, write } = {
    local,
    none: { read: () => ({}), write() {} },
    indexeddb: {
      read: () => inDatabase((auth) => auth.get('user')),
      write: (tokens) => inDatabase((auth) => (tokens ? auth.put(tokens, 'user') : auth.delete('user'))),
    },
    memory: {
      read: () => (remembered ??= local.read()),
      write(tokens) {
        remembered = tokens;
        local.write(tokens);
      },
    },
    scrambled: {
      read: () => JSON.parse(localStorage.auth_token ? atob(reverse(localStorage.auth_token)) : 'null'),
      write: (tokens) =>
        tokens
          ? localStorage.setItem('auth_token', reverse(btoa(JSON.stringify(tokens))))
          : localStorage.removeItem('auth_token'),
    },
  }[store];
  const carriers = {
    json: (token) => ({
      body: JSON.stringify({ refreshToken: token }),
      headers: { 'content-type': 'application/json' },
    }),
    form: (token) => ({ body: new URLSearchParams({ grant_type: 'refresh_token', refresh_token: token }) }),
    header: (token) => ({ headers: { authorization: `Bearer ${token}` } }),
    bare: (token) => ({ body: JSON.stringify({ t: token }) }),
    cookie: () => ({}),
  };
  const renew = () =>
    navigator.locks.request('renew', async () => {
      const tokens = await read();
      if (!tokens) return 'signed out';
      const init = { method: 'POST', ...carriers[carrier](tokens.refresh_token) };
      const response = await fetch(address, init).catch(() => undefined);
      if (!response) return 'failed';
      await write(response.ok ? await response.json() : null);
      return response.ok ? 'renewed' : 'refused';
    });
  Object.assign(self, { read, write, renew });
}

/**
 * An app whose refresh token works once: the site ends the session when it sees one twice. `carrier` says how a renewal
 * presents the token, and `store` where the page keeps it. `/?renew` renews while it loads.
 */
export async function startStrictSite({ host, carrier = 'json', store = 'local', address = '/auth/refresh' }) {
  const site = await startSite();
  onTestFinished(site.close);
  const state = { renewals: 0, revocations: 0, current: undefined, presented: [] };
  let stall;
  const newToken = (prefix) => `${prefix}1${randomBytes(12).toString('hex')}`;
  const issue = (response) => {
    state.current = newToken('rt');
    if (carrier === 'cookie') response.setHeader('set-cookie', `refresh=${state.current}; HttpOnly; Secure; Path=/`);
    return JSON.stringify({
      access_token: newToken('at'),
      ...(carrier !== 'cookie' && { refresh_token: state.current }),
    });
  };
  const send = (response, type, body) => response.setHeader('content-type', type).end(body);
  const script = `(${app})(${JSON.stringify({ carrier, store, address })});`;

  site.route('/', (_request, response) =>
    send(
      response,
      'text/html',
      `<!doctype html><link rel="icon" href="data:,"><script>${script}
      window.atLoad = location.search === '?renew' ? renew() : read();</script>`,
    ),
  );
  site.route('/worker.js', (_request, response) =>
    send(
      response,
      'text/javascript',
      `${script} onmessage = (event) => event.waitUntil(renew().then((result) => event.ports[0].postMessage(result)));`,
    ),
  );
  site.route('/dedicated.js', (_request, response) =>
    send(response, 'text/javascript', `${script} onmessage = () => renew().then((result) => postMessage(result));`),
  );
  site.route('/login', (_request, response) => send(response, 'application/json', issue(response)));
  site.route('/logout', (_request, response) => {
    state.current = undefined;
    response.setHeader('set-cookie', 'refresh=; Max-Age=0; Path=/').end();
  });
  site.route(address, async ({ body, cookie, headers }, response) => {
    const [token] = /rt1\w{24}/.exec(`${body} ${cookie} ${headers.authorization}`) ?? [];
    const stalled = stall;
    stall = undefined;
    state.presented.push(token);
    if (stalled?.when === 'before') await stalled.wait();
    if (!token || token !== state.current) {
      if (state.current) state.revocations++;
      state.current = undefined;
      return response.writeHead(401).end();
    }
    state.renewals++;
    const tokens = issue(response);
    await (stalled?.when === 'after' ? stalled.wait() : sleep(ANSWER_MS));
    return send(response, 'application/json', tokens);
  });

  return {
    host,
    state,
    url: (path = '/') => site.secureUrl(host, path),
    login: (page) => page.evaluate(async () => write(await (await fetch('/login', { method: 'POST' })).json())),
    logout: (page) => page.evaluate(() => fetch('/logout', { method: 'POST' }).then(() => write(null))),
    renew: (page) => page.evaluate(() => renew()),
    renewInServiceWorker: (page) =>
      page.evaluate(async () => {
        await navigator.serviceWorker.register('/worker.js');
        const { port1, port2 } = new MessageChannel();
        (await navigator.serviceWorker.ready).active.postMessage('renew', [port2]);
        return new Promise((done) => Object.assign(port1, { onmessage: ({ data }) => done(data) }));
      }),
    renewInDedicatedWorker: (page) =>
      page.evaluate(() => {
        window.worker ??= new Worker('/dedicated.js');
        worker.postMessage('renew');
        return new Promise((done) => Object.assign(worker, { onmessage: ({ data }) => done(data) }));
      }),
    /** The refresh token that this page's Chrome has stored. */
    async stored(page) {
      if (carrier === 'cookie') return (await page.context().cookies(site.secureUrl(host)))[0]?.value;
      const inStorage = store === 'memory' ? () => JSON.parse(localStorage.auth ?? 'null') : () => read();
      return (await page.evaluate(inStorage))?.refresh_token;
    },
    /** Stops the next renewal `before` or `after` its token is used up. */
    stallNext(when) {
      const [arrived, released] = [Promise.withResolvers(), Promise.withResolvers()];
      stall = { when, wait: () => arrived.resolve() ?? released.promise };
      return { arrived: arrived.promise, release: released.resolve };
    },
  };
}
