import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Requester } from '../../../shared/client/requester.ts';
import { ServiceError } from '../../../shared/protocol/errors.ts';
import {
  CheckReply,
  CommitReply,
  SAVE_FORMAT,
  type SaveCommit,
  SavedUnits,
  SaveHead,
  type SaveIntent,
} from '../../../shared/protocol/saves.ts';
import type { SaveSetup } from '../state/setup.ts';
import { splitChunks } from './chunk.ts';

const SILENCE_MS = 20_000;
/** `fetch` reports no progress of an upload, so a request gets extra time to send its body at this rate. */
const SLOW_UPLOAD_BYTES_PER_MS = 64;
const TICKS_PER_TIMEOUT = 10;
/** Long enough for a server to restart. */
const DOWNLOAD_RETRY_FOR_MS = 10_000;
const RETRY_EVERY_MS = 250;

/** Such an error is temporary, and no fault of the site that is being saved or restored. */
export const isServerAway = (error: unknown) =>
  error instanceof ServiceError && (error.code === 'unavailable' || error.code === 'too_fast');

const cutOff = () =>
  new ServiceError('unavailable', 'The server did not finish its answer; check that it runs, and try again.');

/** A pooled connection may have closed while the event loop was blocked. Every request here is safe to repeat. */
const fetchWithRetry: typeof fetch = (url, init) => fetch(url, init).catch(() => fetch(url, init));

/** The HTTP routes of one profile's saves. */
export class SaveApi {
  private readonly requester: Requester;
  private readonly root: string;

  constructor({ server, profileId }: Pick<SaveSetup, 'server' | 'profileId'>) {
    // The address was checked for plain HTTP when the orb was given it.
    this.requester = new Requester({ ...server, allowPlainHttp: true, fetch: fetchWithRetry });
    this.root = `/v1/saves/${profileId}`;
  }

  async head(silenceMs?: number) {
    const head = SaveHead.parse(await json(this.request('GET', '/head', undefined, silenceMs)));
    if (head.format === SAVE_FORMAT) return head;
    throw new ServiceError(
      'protocol_mismatch',
      'The server keeps saves in another format; run the same release on both.',
    );
  }

  async units() {
    return SavedUnits.parse(await json(this.request('GET', '')));
  }

  async check(intents: SaveIntent[]) {
    return CheckReply.parse(await json(this.request('POST', '/check', { intents }))).verdicts;
  }

  async commit(commit: Omit<SaveCommit, 'format'>) {
    return CommitReply.parse(await json(this.request('POST', '', { format: SAVE_FORMAT, ...commit })));
  }

  /** If the server has the chunk, it also keeps it for the coming commit. */
  async hasChunk(id: string): Promise<boolean> {
    return (await json(this.request('POST', `/chunks/${id}/keep`, {}))) === true;
  }

  async putChunk(id: string, packed: Buffer): Promise<void> {
    for await (const _ of this.request('PUT', `/chunks/${id}`, packed));
  }

  /** A download that is cut, for example by a proxy's deadline or a restart, resumes with the chunks that are left. */
  async getChunks<T extends { id: string }>(wanted: T[], onChunk: (chunk: T, packed: Buffer) => Promise<void>) {
    const left = [...wanted];
    for (let stuckSince: number | undefined; left.length > 0;) {
      try {
        for await (const packed of splitChunks(this.request('POST', '/chunks', { ids: left.map(({ id }) => id) }))) {
          const chunk = left.shift();
          if (!chunk) return;
          stuckSince = undefined;
          await onChunk(chunk, packed);
        }
        if (left.length > 0) throw cutOff();
      } catch (error) {
        stuckSince ??= performance.now();
        if (!isServerAway(error) || performance.now() - stuckSince > DOWNLOAD_RETRY_FOR_MS) throw error;
        await sleep(RETRY_EVERY_MS);
      }
    }
  }

  /** Streams the body of a successful response. It fails once the server has been silent for too long. */
  private async *request(method: string, path: string, payload?: object, silenceMs = SILENCE_MS) {
    const isChunk = payload instanceof Buffer;
    const body = isChunk ? payload : payload && JSON.stringify(payload);
    const headers = payload && { 'content-type': isChunk ? 'application/octet-stream' : 'application/json' };

    // Reading a large store blocks the event loop. Counting ticks, not the clock, keeps that from counting as silence.
    const [timeout, tickMs] = [new AbortController(), silenceMs / TICKS_PER_TIMEOUT];
    let msLeft = silenceMs + (body?.length ?? 0) / SLOW_UPLOAD_BYTES_PER_MS;
    const timer = setInterval(() => {
      msLeft -= tickMs;
      if (msLeft <= 0) timeout.abort();
    }, tickMs);
    try {
      const response = await this.requester.send(this.root + path, { method, headers, body, signal: timeout.signal });
      for await (const part of (response.body ?? []) as AsyncIterable<Uint8Array>) {
        msLeft = silenceMs;
        yield part;
      }
    } catch (error) {
      throw error instanceof ServiceError ? error : cutOff();
    } finally {
      clearInterval(timer);
    }
  }
}
