import { startOpenIdApp } from './openid-provider.ts';
import { lifetimeFor } from './sdk-app.ts';

const MARGIN_SECONDS = 60;

const APP = `
  import { UserManager, WebStorageStateStore } from 'oidc-client-ts';

  // The SDK has no lock, so its timer and a forced renewal would spend one token twice within a single tab.
  class OneAtATime extends UserManager {
    signinSilent(options) {
      return (this.renewal ??= super.signinSilent(options).finally(() => (this.renewal = undefined)));
    }
  }
  const manager = new OneAtATime({
    authority: settings.provider,
    client_id: settings.clientId,
    redirect_uri: settings.redirectUri,
    automaticSilentRenew: true,
    userStore: new WebStorageStateStore({ store: localStorage }),
  });

  async function who() {
    const user = await manager.getUser();
    if (!user) return '';
    const response = await fetch(settings.provider + '/me', { headers: { authorization: 'Bearer ' + user.access_token } });
    return response.ok ? (await response.json()).sub : '';
  }

  onload = () => {
    if (location.pathname === '/login') manager.signinRedirect();
    else if (location.pathname === '/callback') manager.signinCallback().then(() => location.replace('/'));
    else window.app = { who, renew: () => manager.signinSilent().then(() => {}) };
  };
`;

/** The real `oidc-client-ts`. With `renewEveryMs`, its own timer renews that often. */
export function startOidcClient({ host = 'oidc-client.test', delayMs = 200, renewEveryMs = 0 } = {}) {
  return startOpenIdApp({ host, script: APP, delayMs, lifetime: lifetimeFor(renewEveryMs, MARGIN_SECONDS) });
}
