import { setTimeout as sleep } from 'node:timers/promises';
import { withChunkRoom } from '../../../shared/buffers.ts';
import { ErrorBody, ServiceError } from '../../../shared/protocol/errors.ts';
import {
  CheckReply,
  CommitReply,
  type Intent,
  SAVE_FORMAT,
  type SaveCommit,
  SavedUnits,
  SaveHead,
} from '../../../shared/protocol/saves.ts';
import { splitChunks } from '../chunk-stream.ts';
import { type Call, call } from '../http-call.ts';
import type { SaveSetup } from '../worker/messages.ts';
import type { Received } from './chunk.ts';

const SILENCE_MS = 20_000;
/** Long enough for a server to restart. */
const DOWNLOAD_PATIENCE_MS = 10_000;
const RETRY_MS = 250;

type Details = Partial<Pick<Call, 'timeout' | 'read'>> & { body?: { type: string; bytes: Buffer } };

const asJson = (value: object) => ({ type: 'application/json', bytes: Buffer.from(JSON.stringify(value)) });

export class ServerAway extends ServiceError {
  constructor(message: string) {
    super('unavailable', message);
  }
}

const serverAway = (cause: string) =>
  new ServerAway(`The server did not answer (${cause}); check that it runs, and try again.`);

export type Source = Pick<SaveSetup, 'server' | 'profileId'>;

/** The routes of one profile's saves. */
export class SaveApi {
  constructor(
    private readonly setup: Source,
    private readonly signal?: AbortSignal,
  ) {}

  async head(silenceMs = SILENCE_MS) {
    const head = SaveHead.parse(await this.json('GET', '/head', undefined, silenceMs));
    if (head.format === SAVE_FORMAT) return head;
    throw new ServiceError(
      'protocol_mismatch',
      'The server keeps saves in another format; run the same release on both.',
    );
  }

  async units() {
    return SavedUnits.parse(await this.json('GET', ''));
  }

  async check(intents: Intent[]) {
    return CheckReply.parse(await this.json('POST', '/check', { intents })).verdicts;
  }

  async commit(commit: Omit<SaveCommit, 'format'>) {
    return CommitReply.parse(await this.json('POST', '', { format: SAVE_FORMAT, ...commit }));
  }

  /** A chunk that the server has is kept for the coming commit. */
  async hasChunk(id: string): Promise<boolean> {
    return (await this.json('POST', `/chunks/${id}/keep`, {})) === true;
  }

  async putChunk(id: string, bytes: Buffer): Promise<void> {
    await this.send('PUT', `/chunks/${id}`, { body: { type: 'application/octet-stream', bytes } });
  }

  /** The bytes are only lent to `take`. A download that is cut, as by a proxy's deadline or a restart, goes on where it stopped. */
  getChunks<T extends { id: string }>(wanted: T[], take: (chunk: T, packed: Received) => Promise<void>): Promise<void> {
    return withChunkRoom(async (room) => {
      const left = [...wanted];
      const read = async (parts: AsyncIterable<Buffer>) => {
        for await (const packed of splitChunks(parts, room)) {
          const chunk = left.shift();
          if (chunk) await take(chunk, packed);
        }
        if (left.length > 0) throw new Error('a download was cut short');
      };
      for (let stuckSince: number | undefined; left.length > 0; ) {
        const ids = left.map(({ id }) => id);
        try {
          await this.send('POST', '/chunks', { body: asJson({ ids }), read });
        } catch (error) {
          if (left.length < ids.length) stuckSince = undefined;
          stuckSince ??= performance.now();
          if (!(error instanceof ServerAway) || performance.now() - stuckSince > DOWNLOAD_PATIENCE_MS) throw error;
          await sleep(RETRY_MS, undefined, { signal: this.signal });
        }
      }
    });
  }

  private async json(method: string, path: string, value?: object, silenceMs?: number): Promise<unknown> {
    return JSON.parse(await this.send(method, path, { body: value && asJson(value), timeout: silenceMs }));
  }

  private async send(method: string, path: string, { body, timeout = SILENCE_MS, read }: Details): Promise<string> {
    const { server, profileId } = this.setup;
    const url = new URL(`${server.url}/v1/saves/${profileId}${path}`);
    const headers = { authorization: `Bearer ${server.token}`, ...(body && { 'content-type': body.type }) };
    const { status, text } = await call(url, {
      method,
      headers,
      body: body?.bytes,
      timeout,
      signal: this.signal,
      read,
    }).catch((error: NodeJS.ErrnoException) => Promise.reject(serverAway(error.code ?? error.message)));
    if (status < 300) return text;
    throw errorOf(status, text);
  }
}

/** Anything but our own error body comes from a proxy in front of the server. */
function errorOf(status: number, text: string): Error {
  const body = ErrorBody.safeParse(text.startsWith('{"error"') ? JSON.parse(text) : undefined);
  if (!body.success) return serverAway(`HTTP ${status}`);
  const { code, message } = body.data.error;
  // These are no fault of the site in hand, and pass.
  return code === 'unavailable' || code === 'too_fast' ? new ServerAway(message) : new ServiceError(code, message);
}
