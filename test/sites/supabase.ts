import { randomBytes, randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { lifetimeFor, listenSecurely, serveSdkApp } from './sdk-app.ts';
import { fillLogin, LOGIN_FORM, PASSWORD } from './serve.ts';

const MARGIN_SECONDS = 90;

const APP = `
  import { AuthClient } from '@supabase/auth-js';

  const client = new AuthClient({ url: settings.url });
  onsubmit = async (event) => {
    event.preventDefault();
    const { username, password } = event.target;
    const { error } = await client.signInWithPassword({ email: username.value + '@example.com', password: password.value });
    if (!error) location.assign('/');
  };
  // The SDK's timer ticks only every 30 seconds. It also renews when the app asks for a session that is about to expire.
  if (settings.isBusy) setInterval(() => client.getSession(), 250);
  window.app = {
    async renew() {
      const { error } = await client.refreshSession();
      // It drops an answer if the stored token was replaced meanwhile, which is its ordinary way among tabs.
      if (error && error.name !== 'AuthRefreshDiscardedError') throw error;
    },
    who: async () => (await client.getUser()).data.user?.id ?? '',
  };
`;

/** The endpoints that the SDK calls. Stricter than Supabase's default, which forgives a reuse within ten seconds. */
function strictEndpoints(stats, lifetime) {
  const [byRefreshToken, byAccessToken] = [new Map(), new Map()];
  const part = (fields) => Buffer.from(JSON.stringify(fields)).toString('base64url');
  const refuse = (status, error_code) => [status, { code: status, error_code, msg: error_code }];

  function issue(session) {
    const { user } = session;
    const expires_at = Math.floor(Date.now() / 1000) + lifetime;
    const claims = { sub: user.id, exp: expires_at, session_id: session.id };
    const access_token = `${part({ alg: 'HS256', typ: 'JWT' })}.${part(claims)}.${randomBytes(32).toString('base64url')}`;
    // Much shorter than other providers' tokens, as Supabase's are.
    const refresh_token = randomBytes(6).toString('hex');
    session.refreshToken = refresh_token;
    byRefreshToken.set(refresh_token, session);
    byAccessToken.set(access_token, session);
    return [200, { access_token, token_type: 'bearer', expires_in: lifetime, expires_at, refresh_token, user }];
  }

  return {
    '/auth/v1/token?grant_type=password': ({ email, password }) =>
      password === PASSWORD
        ? issue({ id: randomUUID(), user: { id: email.split('@')[0], aud: 'authenticated', email } })
        : refuse(400, 'invalid_credentials'),
    '/auth/v1/token?grant_type=refresh_token': ({ refresh_token }) => {
      const session = byRefreshToken.get(refresh_token);
      if (!session || session.isRevoked) return refuse(400, 'refresh_token_not_found');
      if (refresh_token !== session.refreshToken) {
        session.isRevoked = true;
        stats.revocations++;
        return refuse(400, 'refresh_token_already_used');
      }
      stats.renewals++;
      return issue(session);
    },
    '/auth/v1/user': (_body, { authorization = '' }) => {
      const session = byAccessToken.get(authorization.slice('Bearer '.length));
      return session && !session.isRevoked ? [200, session.user] : refuse(403, 'session_not_found');
    },
  };
}

/** The real `@supabase/auth-js`, against a stand-in on another site. With `renewEveryMs`, it renews by itself. */
export async function startSupabase({ host = 'supabase.test', delayMs = 200, renewEveryMs = 0 } = {}) {
  const [appServer, apiServer] = await Promise.all([listenSecurely(host), listenSecurely(`api-${host}`)]);
  const stats = { renewals: 0, revocations: 0 };
  const endpoints = strictEndpoints(stats, lifetimeFor(renewEveryMs, MARGIN_SECONDS));
  apiServer.handle(async (request, response) => {
    response.setHeader('access-control-allow-origin', '*');
    response.setHeader('access-control-allow-headers', request.headers['access-control-request-headers'] ?? '');
    if (request.method === 'OPTIONS') return response.writeHead(204).end();
    const body = JSON.parse((await text(request).catch(() => '')) || '{}');
    const [status, answer] = endpoints[request.url]?.(body, request.headers) ?? [404, {}];
    if (request.url.startsWith('/auth/v1/token')) await sleep(delayMs);
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(answer));
  });

  const settings = { url: `${apiServer.origin}/auth/v1`, isBusy: renewEveryMs > 0 };
  const { reachHome, ...app } = await serveSdkApp(appServer, APP, settings, { '/login': LOGIN_FORM });
  return {
    ...app,
    host,
    stats,
    async login(page, user) {
      await fillLogin(page, `${app.origin}/login`, user);
      await page.click('form button');
      await reachHome(page);
    },
    close() {
      appServer.close();
      apiServer.close();
    },
  };
}
