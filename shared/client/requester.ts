import type * as z from 'zod';
import { ErrorBody, ServiceError } from '../protocol/errors.ts';
import { checkServerUrl } from './server-url.ts';

export interface ClientOptions {
  url: string;
  /** Left out only by the web app, which has a cookie. */
  token?: string;
  fetch?: typeof fetch;
  /** Lets the token travel over plain HTTP beyond loopback (X5). */
  allowPlainHttp?: boolean;
  timeoutMs?: number;
}

const DEFAULT_TIMEOUT_MS = 60_000;

export const jsonRequest = (method: string, body?: unknown): RequestInit =>
  body === undefined
    ? { method }
    : { method, body: JSON.stringify(body), headers: { 'content-type': 'application/json' } };

/** Makes requests, and turns every way in which one can fail into a ServiceError. */
export class Requester {
  readonly url: string;

  constructor(private readonly options: ClientOptions) {
    this.url = checkServerUrl(options.url, options.allowPlainHttp);
    if (options.token !== undefined && !/^[!-~]+$/.test(options.token)) {
      throw new ServiceError('unauthorized', 'The token is empty or has stray characters in it; copy it again.');
    }
  }

  /** The address of one of the server's WebSockets. */
  socketUrl(path: string): string {
    return this.url.replace(/^http/, 'ws') + path;
  }

  /** Resolves only with a successful response. */
  async send(path: string, init: RequestInit = {}): Promise<Response> {
    const { token, fetch: request = fetch, timeoutMs = DEFAULT_TIMEOUT_MS } = this.options;
    const headers = new Headers(init.headers);
    if (token) headers.set('authorization', `Bearer ${token}`);
    const signal = init.signal ?? AbortSignal.timeout(timeoutMs);
    const response = await request(this.url + path, { ...init, headers, signal, redirect: 'manual' }).catch(() => {
      throw new ServiceError(
        'unavailable',
        `The server at ${this.url} does not answer; check that it runs and that the address is right.`,
      );
    });
    if (response.ok) return response;
    const { data } = ErrorBody.safeParse(await response.json().catch(() => undefined));
    throw data ? new ServiceError(data.error.code, data.error.message) : this.strangeAnswer(response);
  }

  async json<T>(reply: z.ZodType<T>, method: string, path: string, body?: unknown): Promise<T> {
    const response = await this.send(path, jsonRequest(method, body));
    const parsed = reply.safeParse(await response.json().catch(() => undefined));
    if (!parsed.success) throw this.strangeAnswer(response);
    return parsed.data;
  }

  private strangeAnswer({ status }: Response): ServiceError {
    return new ServiceError(
      'unavailable',
      `${this.url} gave an answer (HTTP ${status}) that is not amp-profile's; check the address and that the server runs.`,
    );
  }
}

/** A tag for paths that escapes what is put into them. */
export function path(parts: TemplateStringsArray, ...values: string[]): string {
  // A URL parser folds dot segments away, even escaped ones, which would address another resource.
  if (values.some((value) => /^\.{0,2}$/.test(value))) {
    throw new ServiceError('bad_request', 'A name or ID is empty or only dots; give a real one.');
  }
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}
