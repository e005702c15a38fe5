import { execFileSync } from 'node:child_process';
import { createHash, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { WebSocketServer } from 'ws';

export const pem = execFileSync(
  'openssl',
  'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -days 2 -keyout - -out -'.split(
    ' ',
  ),
  { stdio: ['ignore', 'pipe', 'ignore'], encoding: 'utf8' },
);
const publicKey = new X509Certificate(pem).publicKey.export({ type: 'spki', format: 'der' });

/** Every test Chrome gets these: no traffic leaves loopback, and the test certificate is trusted. */
export const CHROME_ARGS = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost',
  `--ignore-certificate-errors-spki-list=${createHash('sha256').update(publicKey).digest('base64')}`,
];

const PAGE = `<!doctype html><link rel="icon" href="data:,"><script>
  try { window.firstSeen = { ...localStorage }; } catch {}
  window.storageEvents = [];
  addEventListener('storage', (event) => storageEvents.push([event.key, event.newValue]));
</script>`;

/**
 * A web site for every `*.test` host, over HTTP and HTTPS. Any path answers with a page, shaped by its query:
 * `set` (a Set-Cookie header, repeatable), `status`, `to` (a redirect), `header` (`Name: value`) and `html`.
 */
export async function startSite() {
  const requests = [];
  const [routes, hosts] = [new Map(), new Map()];
  const state = { connections: 0 };
  const handle = async (request, response) => {
    const url = new URL(request.url, `http://${request.headers.host}`);
    const seen = {
      host: url.hostname,
      path: url.pathname,
      cookie: request.headers.cookie ?? '',
      body: await text(request),
    };
    requests.push(seen);
    if (hosts.has(seen.host))
      return hosts.get(seen.host)({ ...seen, url, headers: request.headers, method: request.method }, response);
    if (
      (await routes.get(url.pathname)?.({ ...seen, url, headers: request.headers }, response)) ||
      response.headersSent
    )
      return;
    const query = url.searchParams;
    response.setHeader('content-type', 'text/html; charset=utf-8').setHeader('cache-control', 'no-store');
    for (const cookie of query.getAll('set')) response.appendHeader('set-cookie', cookie);
    for (const header of query.getAll('header')) response.setHeader(...header.split(': '));
    if (query.has('to')) response.setHeader('location', query.get('to'));
    response
      .writeHead(Number(query.get('status') ?? (query.has('to') ? 302 : 200)))
      .end(PAGE + (query.get('html') ?? ''));
  };
  const servers = [http.createServer(handle), https.createServer({ key: pem, cert: pem }, handle)];
  const sockets = new WebSocketServer({ server: servers[0] }).on('headers', (headers, request) => {
    for (const cookie of new URL(request.url, 'http://any').searchParams.getAll('set'))
      headers.push(`Set-Cookie: ${cookie}`);
  });
  for (const server of servers)
    await once(server.on('connection', () => state.connections++).listen(0, '127.0.0.1'), 'listening');
  const addressOn =
    (scheme, server) =>
    (host, path = '/', query = {}) => {
      const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
      return `${scheme}://${host}:${server.address().port}${path}${pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : ''}`;
    };
  return {
    requests,
    state,
    url: addressOn('http', servers[0]),
    secureUrl: addressOn('https', servers[1]),
    /** The handler answers by itself, or returns nothing to leave the answer to the query. */
    route: (path, handler) => routes.set(path, handler),
    /** Hands every request for one host to a handler. */
    host: (name, handler) => hosts.set(name, handler),
    close: () => {
      sockets.close();
      for (const server of servers) server.close().closeAllConnections();
    },
  };
}
