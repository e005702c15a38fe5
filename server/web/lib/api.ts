import { useEffect, useState } from 'preact/hooks';
import { Client, ServiceError } from '../../../shared/client/index.ts';
import { Observable } from './observable.ts';
import { keepConnected } from './reconnect.ts';

// Plain HTTP is allowed, because the client talks only to the origin that served this page.
export const api = new Client({ url: location.origin, allowPlainHttp: true });

export const isOffline = new Observable(false);
export const problem = new Observable<string | null>(null);
const changes = new Observable(null);

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

export function isSignedOut(error: unknown): boolean {
  return error instanceof ServiceError && ['unauthorized', 'token_revoked'].includes(error.code);
}

/** Makes every page fetch what it shows again. */
export const refresh = () => changes.set(null);

/** Runs an action, and shows its error in the page-wide banner. */
export async function attempt(action: () => Promise<unknown>): Promise<void> {
  problem.set(null);
  await action().catch((error) => problem.set(messageOf(error)));
  refresh();
}

/** Follows the server's changes (U6) until the returned function is called. */
export function followChanges(): () => void {
  return keepConnected(() => {
    const socket = new WebSocket(api.socketUrl('/v1/events'));
    socket.onopen = () => isOffline.set(false);
    socket.onmessage = refresh;
    socket.onclose = () => isOffline.set(true);
    return socket;
  });
}

export interface Live<T> {
  /** The last successful result, which stays on the page while the server is unreachable. */
  data?: T;
  error?: unknown;
}

/** Fetches now and after every change, one request at a time. A new `key` starts afresh. */
export function useLive<T>(fetchData: () => Promise<T>, key = ''): Live<T> {
  const [live, setLive] = useState<Live<T> & { key?: string }>({});
  useEffect(() => {
    let [isWanted, isFetching, isStale] = [true, false, false];
    const load = async () => {
      isStale = true;
      if (isFetching) return;
      isFetching = true;
      while (isStale && isWanted) {
        isStale = false;
        await fetchData().then(
          (data) => isWanted && setLive({ key, data }),
          (error) => isWanted && setLive((old) => ({ ...(old.key === key && old), key, error })),
        );
      }
      isFetching = false;
    };
    void load();
    const stop = changes.subscribe(load);
    return () => {
      isWanted = false;
      stop();
    };
  }, [key]);
  return live.key === key ? live : {};
}
