import type { CDPSession } from 'puppeteer-core';
import type { AuthChallenge, ViewerMessage } from '../../shared/protocol/desktop.ts';
import { unawaited } from './unawaited.ts';

const MAX_REALM_LENGTH = 200;

/** Asks the viewer for a user name and a password when a page uses HTTP authentication. */
export class HttpAuth {
  private waiting: { requestId: string; challenge: AuthChallenge }[] = [];

  constructor(
    private readonly session: CDPSession,
    private readonly onChange: () => void,
  ) {
    session.on('Fetch.requestPaused', ({ requestId }) =>
      unawaited(session.send('Fetch.continueRequest', { requestId })),
    );
    session.on('Fetch.authRequired', ({ requestId, authChallenge: { origin, realm } }) => {
      this.waiting.push({
        requestId,
        challenge: { id: crypto.randomUUID(), origin, realm: realm.slice(0, MAX_REALM_LENGTH) },
      });
      onChange();
    });
  }

  get challenge(): AuthChallenge | null {
    return this.waiting[0]?.challenge ?? null;
  }

  /** Only the tab that is being watched asks, so that a tool's other tabs never wait for a person. */
  setEnabled(isEnabled: boolean): void {
    const options = { patterns: [{ resourceType: 'Document' as const }], handleAuthRequests: true };
    if (!isEnabled) this.forget();
    unawaited(isEnabled ? this.session.send('Fetch.enable', options) : this.session.send('Fetch.disable'));
  }

  /** Call when the tab goes elsewhere, which cancels its requests. */
  forget(): void {
    this.waiting = [];
  }

  async answer({ credentials }: Extract<ViewerMessage, { type: 'authenticate' }>): Promise<void> {
    const requestId = this.waiting.shift()?.requestId;
    this.onChange();
    if (!requestId) return;
    const response = credentials ? 'ProvideCredentials' : 'CancelAuth';
    await this.session.send('Fetch.continueWithAuth', {
      requestId,
      authChallengeResponse: { response, ...credentials },
    });
  }
}
