import { createHmac } from 'node:crypto';
import pLimit from 'p-limit';
import pRetry, { AbortError } from 'p-retry';
import type { Logger } from 'pino';
import { newId } from '../crypto/ids.ts';
import { payloadOf, type WebhookEvent } from './messages.ts';

const TIMEOUT_MS = 10_000;
/** The waits are 1, 3, 9, 27, 81 and 243 seconds. */
const RETRIES = { retries: 6, minTimeout: 1000, factor: 3 };
const [MAX_AT_ONCE, MAX_WAITING] = [8, 1000];

/** Standard Webhooks gives a secret as `whsec_` and Base64. Any other text is the key itself. */
const keyOf = (secret: string) => (secret.startsWith('whsec_') ? Buffer.from(secret.slice(6), 'base64') : secret);

/** Posts events to the operator's webhook in the background, so that a dead one delays nothing. */
export class Webhook {
  private origin?: string;
  private waiting = 0;
  private readonly limit = pLimit(MAX_AT_ONCE);
  private readonly stopping = new AbortController();

  constructor(
    private readonly settings: { url: string; secret?: string } | undefined,
    private readonly log: Logger,
  ) {}

  get isOn(): boolean {
    return !!this.settings && !!this.origin;
  }

  /** `origin` is where the links lead. */
  start(origin: string): void {
    this.origin = origin;
  }

  stop(): void {
    this.stopping.abort();
  }

  send(event: WebhookEvent): void {
    const { settings, origin } = this;
    if (!settings || !origin) return;
    const giveUp = (cause: string) => this.log.warn({ type: event.type, cause }, 'webhook not delivered');
    if (this.waiting >= MAX_WAITING) return void giveUp('too many are waiting');
    const [id, body] = [newId('msg'), JSON.stringify(payloadOf(event, origin))];
    this.waiting++;
    // The webhook's address may be a secret, so an error's message is not logged.
    let cause = 'no answer';
    const attempt = async () => {
      const status = await this.post(settings, id, body);
      if (status >= 200 && status < 300) return;
      cause = `status ${status}`;
      throw status >= 500 || status === 429 || status === 408 ? new Error(cause) : new AbortError(cause);
    };
    pRetry(() => this.limit(attempt), { ...RETRIES, signal: this.stopping.signal })
      .catch(() => giveUp(cause))
      .finally(() => this.waiting--);
  }

  private async post({ url, secret }: { url: string; secret?: string }, id: string, body: string): Promise<number> {
    const timestamp = String(Math.floor(Date.now() / 1000));
    const signature =
      secret && createHmac('sha256', keyOf(secret)).update(`${id}.${timestamp}.${body}`).digest('base64');
    const response = await fetch(url, {
      method: 'POST',
      body,
      headers: {
        'content-type': 'application/json',
        'webhook-id': id,
        'webhook-timestamp': timestamp,
        ...(signature && { 'webhook-signature': `v1,${signature}` }),
      },
      redirect: 'manual',
      signal: AbortSignal.any([this.stopping.signal, AbortSignal.timeout(TIMEOUT_MS)]),
      // p-retry gives up on a TypeError that it does not know for a network error.
    }).catch((cause) => Promise.reject(new Error('no answer', { cause })));
    await response.body?.cancel();
    return response.status;
  }
}
