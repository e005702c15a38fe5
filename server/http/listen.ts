import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { originOf } from '../config/config.ts';
import { collectChunks, HOUSEKEEPING_MS, runHousekeeping } from '../maintenance/housekeeping.ts';
import { SWEEP_MS, sweep } from '../maintenance/sweeper.ts';
import type { Services } from '../services.ts';
import { codeOf } from '../util/errors.ts';
import { buildApp } from './app.ts';

/** Requests that are still running this long after shutdown began are aborted. */
const SHUTDOWN_MS = 5000;
/** Large enough for thousands of orbs that reconnect at once. */
const BACKLOG = 4096;

export interface Listening {
  origin: string;
  close(): Promise<void>;
}

export async function listen(services: Services): Promise<Listening> {
  const { config, store, reportError } = services;
  const { host, port } = config;
  await store.bus.join(store.engine, store.node);
  // On a full disk the server must still start and serve what it has.
  const housekeep = () => runHousekeeping(services).catch(reportError);
  const stopping = new AbortController();
  const collect = () => collectChunks(services, stopping.signal).catch(reportError);
  await housekeep();
  const serially = pLimit(1);
  void serially(collect);
  const timer = setInterval(() => serially(() => housekeep().then(collect)), HOUSEKEEPING_MS);

  const sweeping = (async () => {
    do await sweep(services, stopping.signal).catch(reportError);
    while (await sleep(SWEEP_MS, true, { signal: stopping.signal }).catch(() => false));
  })();

  const app = await buildApp(services);
  const close = async () => {
    clearInterval(timer);
    stopping.abort();
    services.webhook.stop();
    setTimeout(() => app.server.closeAllConnections(), SHUTDOWN_MS).unref();
    await Promise.all([app.close(), serially(() => {}), sweeping]);
  };
  try {
    await app.listen({ host, port, backlog: BACKLOG });
  } catch (error) {
    await close();
    if (codeOf(error) === 'EADDRINUSE')
      throw new Error(`Port ${port} is taken; stop what uses it, or set PORT to another.`);
    throw new Error(`The server cannot listen on ${host} port ${port} (${codeOf(error)}); check HOST and PORT.`);
  }
  const origin = originOf(config, (app.server.address() as AddressInfo).port);
  services.webhook.start(origin);
  return { origin, close };
}
