import { once } from 'node:events';
import { createServer } from 'node:https';
import { build } from 'esbuild';
import { pem } from '../support/site.ts';

/** Listens before it has a handler, since an app and its provider each need the other's origin. */
export async function listenSecurely(host) {
  const server = createServer({ key: pem, cert: pem });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    origin: `https://${host}:${server.address().port}`,
    handle: (handler) => server.on('request', handler),
    close: () => server.close().closeAllConnections(),
  };
}

/** The life of an access token, in seconds, that an SDK with this margin renews so often. An hour by default. */
export const lifetimeFor = (renewEveryMs, marginSeconds) =>
  renewEveryMs ? marginSeconds + Math.ceil(renewEveryMs / 1000) : 3600;

const bundles = new Map();

async function bundle(contents) {
  const options = { stdin: { contents, resolveDir: '.' }, bundle: true, minify: true, write: false };
  if (!bundles.has(contents)) bundles.set(contents, (await build(options)).outputFiles[0].contents);
  return bundles.get(contents);
}

/**
 * A single-page app at every path. Its script finds `settings` on the window, and puts `app` there when it is ready,
 * with `renew` and `who`. `bodies` has the HTML of the paths that need any.
 */
export async function serveSdkApp(server, script, settings, bodies = {}) {
  const code = await bundle(script);
  server.handle((request, response) => {
    if (request.url === '/app.js') return response.setHeader('content-type', 'text/javascript').end(code);
    response.setHeader('content-type', 'text/html').end(
      `<!doctype html><link rel="icon" href="data:,">${bodies[request.url] ?? ''}
      <script>settings = ${JSON.stringify(settings)}</script><script src="/app.js"></script>`,
    );
  });
  const home = `${server.origin}/`;
  const reachHome = (page) => page.waitForFunction((home) => location.href === home && 'app' in window, home);
  return {
    origin: server.origin,
    reachHome,
    async open(page) {
      // Loading it again could abandon a renewal that is under way, and with it the only copy of the new token.
      if (page.url() !== home) await page.goto(home);
      await reachHome(page);
    },
    /** One renewal by the SDK's own code. Rejects if the SDK reports a failure. */
    renew: (page) => page.evaluate(() => app.renew()),
    /** Whom the provider takes the open page's access token for, or ''. */
    who: (page) => page.evaluate(() => app.who()),
  };
}
