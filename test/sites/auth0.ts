import { startOpenIdApp } from './openid-provider.ts';
import { lifetimeFor } from './sdk-app.ts';

const MARGIN_SECONDS = 60;

const APP = `
  import { createAuth0Client } from '@auth0/auth0-spa-js';

  onload = async () => {
    const client = await createAuth0Client({
      domain: settings.provider,
      clientId: settings.clientId,
      authorizationParams: { redirect_uri: settings.redirectUri },
      useRefreshTokens: true,
      cacheLocation: 'localstorage',
    });
    if (location.pathname === '/login') return client.loginWithRedirect();
    if (location.pathname === '/callback') return client.handleRedirectCallback().then(() => location.replace('/'));

    async function who() {
      const token = await client.getTokenSilently().catch(() => {});
      if (!token) return '';
      const response = await fetch(settings.provider + '/userinfo', { headers: { authorization: 'Bearer ' + token } });
      return response.ok ? (await response.json()).sub : '';
    }
    // The SDK has no timer. It renews when the app asks for a token that is about to expire.
    if (settings.isBusy) setInterval(() => client.getTokenSilently().catch(() => {}), 250);
    window.app = { who, renew: () => client.getTokenSilently({ cacheMode: 'off' }).then(() => {}) };
  };
`;

/** The real `@auth0/auth0-spa-js`, against a provider with Auth0's addresses. With `renewEveryMs`, it renews by itself. */
export function startAuth0({ host = 'auth0.test', delayMs = 200, renewEveryMs = 0 } = {}) {
  return startOpenIdApp({
    host,
    script: APP,
    delayMs,
    lifetime: lifetimeFor(renewEveryMs, MARGIN_SECONDS),
    settings: { isBusy: renewEveryMs > 0 },
    routes: { authorization: '/authorize', token: '/oauth/token', userinfo: '/userinfo' },
  });
}
