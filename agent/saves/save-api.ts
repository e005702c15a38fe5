import * as http from 'node:http';
import { ErrorBody, ServiceError } from '../../shared/protocol/errors.ts';
import {
  CheckReply,
  CommitReply,
  type Intent,
  MAX_CHUNK_BYTES,
  SAVE_FORMAT,
  type SaveCommit,
  SavedUnits,
  SaveHead,
} from '../../shared/protocol/saves.ts';
import type { SaveSetup } from './job.ts';

const SILENCE_MS = 20_000;

export class ServerAway extends ServiceError {
  constructor(message: string) {
    super('unavailable', message);
  }
}

const serverAway = (cause: string) =>
  new ServerAway(`The server did not answer (${cause}); check that it runs, and try again.`);

/** The routes of one profile's saves. It uses `node:http` because `fetch` loads slowly and copies every chunk again. */
export class SaveApi {
  constructor(private readonly setup: Pick<SaveSetup, 'server' | 'profileId'>) {}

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
    await this.send('PUT', `/chunks/${id}`, { type: 'application/octet-stream', bytes });
  }

  async getChunk(id: string, into: Buffer = Buffer.alloc(MAX_CHUNK_BYTES)): Promise<Buffer> {
    const parts = await this.send('GET', `/chunks/${id}`);
    return into.subarray(
      0,
      parts.reduce((at, part) => at + part.copy(into, at), 0),
    );
  }

  private async json(method: string, path: string, value?: object, silenceMs?: number): Promise<unknown> {
    const body = value && { type: 'application/json', bytes: Buffer.from(JSON.stringify(value)) };
    return JSON.parse(Buffer.concat(await this.send(method, path, body, silenceMs)).toString());
  }

  private async send(method: string, path: string, body?: { type: string; bytes: Buffer }, timeout = SILENCE_MS) {
    const { server, profileId } = this.setup;
    const url = new URL(`${server.url}/v1/saves/${profileId}${path}`);
    const { request } = url.protocol === 'https:' ? await import('node:https') : http;
    const headers = { authorization: `Bearer ${server.token}`, ...(body && { 'content-type': body.type }) };
    const { status, parts } = await new Promise<{ status: number; parts: Buffer[] }>((resolve, reject) => {
      const away = (error: NodeJS.ErrnoException) => reject(serverAway(error.code ?? error.message));
      const outgoing = request(url, { method, headers, timeout }, (response) => {
        const parts: Buffer[] = [];
        response.on('data', (part) => parts.push(part)).on('error', away);
        response.on('end', () => resolve({ status: response.statusCode ?? 0, parts }));
      });
      outgoing.on('error', away).on('timeout', () => outgoing.destroy(new Error('it timed out')));
      outgoing.end(body?.bytes);
    });
    if (status < 300) return parts;
    throw errorOf(status, Buffer.concat(parts).toString());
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
