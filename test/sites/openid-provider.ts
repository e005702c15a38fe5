import { generateKeyPairSync } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import Provider from 'oidc-provider';
import { listenSecurely, serveSdkApp } from './sdk-app.ts';
import { fillLogin, LOGIN_FORM, PASSWORD } from './serve.ts';

const SIGNING_KEY = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' });
const CLIENT_ID = 'app';
const DAY = 86_400;

/** The password form. A right password also gives consent, as for a company's own app. */
async function interact(provider, request, response) {
  const form = new URLSearchParams(await text(request));
  if (form.get('password') !== PASSWORD) return response.setHeader('content-type', 'text/html').end(LOGIN_FORM);
  const { params } = await provider.interactionDetails(request, response);
  const accountId = form.get('username');
  const grant = new provider.Grant({ accountId, clientId: CLIENT_ID });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

/**
 * An app on `host`, and the real `oidc-provider` on another site. It replaces the refresh token at each use, and
 * revokes the grant when it sees one again. The app's script starts a login at /login and ends it at /callback.
 */
export async function startOpenIdApp({ host, script, lifetime, delayMs, settings, routes }) {
  const [appServer, idServer] = await Promise.all([listenSecurely(host), listenSecurely(`id-${host}`)]);
  const redirectUri = `${appServer.origin}/callback`;
  // Auth0's SDK insists on the closing slash.
  const provider = new Provider(`${idServer.origin}/`, {
    clients: [
      {
        client_id: CLIENT_ID,
        token_endpoint_auth_method: 'none',
        grant_types: ['authorization_code', 'refresh_token'],
        redirect_uris: [redirectUri],
      },
    ],
    jwks: { keys: [SIGNING_KEY] },
    cookies: { keys: ['a secret for tests'] },
    claims: { openid: ['sub'], profile: ['name'], email: ['email'] },
    features: { devInteractions: { enabled: false } },
    routes: { ...routes },
    ttl: { AccessToken: lifetime, IdToken: DAY, RefreshToken: DAY, Grant: DAY, Session: DAY, Interaction: DAY },
    findAccount: (_context, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
    clientBasedCORS: (_context, origin) => origin === appServer.origin,
    issueRefreshToken: () => true,
    rotateRefreshToken: true,
  });

  const stats = { renewals: 0, revocations: 0 };
  provider.on('grant.success', ({ oidc }) => oidc.params.grant_type === 'refresh_token' && stats.renewals++);
  provider.on('grant.revoked', () => stats.revocations++);
  // The old token is spent before the wait, as it is while an answer crosses a real network.
  provider.use(async (context, next) => {
    await next();
    if (context.oidc?.route === 'token') await sleep(delayMs);
  });
  const endpoints = provider.callback();
  idServer.handle((request, response) =>
    request.url.startsWith('/interaction/')
      ? interact(provider, request, response).catch((error) => response.writeHead(400).end(String(error)))
      : endpoints(request, response),
  );

  const { reachHome, ...app } = await serveSdkApp(appServer, script, {
    ...settings,
    provider: idServer.origin,
    clientId: CLIENT_ID,
    redirectUri,
  });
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
      idServer.close();
    },
  };
}
