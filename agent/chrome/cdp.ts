import type { CDPSession, Connection } from 'puppeteer-core';
// The package's main module would load the whole of Puppeteer, of which we need only the connection.
import { Connection as CdpConnection } from 'puppeteer-core/internal/cdp/Connection.js';
import { NodeWebSocketTransport } from 'puppeteer-core/internal/node/NodeWebSocketTransport.js';

const COMMAND_TIMEOUT_MS = 30_000;
/** CDP messages hold cookies, so Puppeteer must never log them. */
const noLogger = () => undefined;

export async function connect(endpoint: string): Promise<Connection> {
  const transport = await NodeWebSocketTransport.create(endpoint, undefined, noLogger);
  return new CdpConnection(
    endpoint,
    transport,
    0,
    COMMAND_TIMEOUT_MS,
    false,
    undefined,
    noLogger,
  ) as unknown as Connection;
}

/** Puppeteer announces the end of a connection or session under a symbol that it does not export. */
export function whenDisconnected(emitter: Connection | CDPSession, listener: () => void): void {
  emitter.on(
    '*',
    (event: unknown) => typeof event === 'symbol' && event.description === 'CDPSession.Disconnected' && listener(),
  );
}

export async function attach(cdp: Connection, targetId: string): Promise<CDPSession> {
  const { sessionId } = await cdp.send('Target.attachToTarget', { targetId, flatten: true });
  const session = cdp.session(sessionId);
  if (!session) throw new Error('The target closed while it was being attached.');
  return session;
}

/** A page with no tab, which automation does not list and which ends with our connection. */
export async function openHidden(cdp: Connection, url: string): Promise<{ targetId: string; session: CDPSession }> {
  const { targetId } = await cdp.send('Target.createTarget', { url, hidden: true, background: true });
  return { targetId, session: await attach(cdp, targetId) };
}

export async function evaluate<Result>(session: CDPSession, expression: string, contextId?: number): Promise<Result> {
  const { result, exceptionDetails } = await session.send('Runtime.evaluate', {
    expression,
    contextId,
    awaitPromise: true,
    returnByValue: true,
  });
  if (exceptionDetails) throw new Error(exceptionDetails.exception?.description ?? exceptionDetails.text);
  return result.value;
}

/** Runs a function in a page. It is sent as text, so it can use nothing from its own module. */
export function run<Args extends unknown[], Result>(
  session: CDPSession,
  code: (...args: Args) => Result,
  ...args: Args
): Promise<Awaited<Result>> {
  return evaluate(session, `(${code})(...${JSON.stringify(args)})`);
}
