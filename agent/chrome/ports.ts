import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type Server } from 'node:net';
import { Failure } from '../util/failure.ts';

/** Below the range from which Linux gives out ports, so that no connection takes one before Chrome does. */
const [FIRST_PORT, LAST_PORT] = [20_000, 32_000];
const ATTEMPTS = 200;

export async function isPortFree(port: number): Promise<boolean> {
  const probe = createServer().listen(port, '127.0.0.1');
  return once(probe, 'listening').then(
    () => once(probe.close(), 'close').then(() => true),
    () => false,
  );
}

export const portTaken = (port: number) =>
  new Failure(`Port ${port} is taken by another program; stop that, or set AMP_PROFILE_CDP_PORT to a free port.`);

/** Chrome would quietly listen on another address, and tools would then attach to the stranger. */
export async function assertPortIsFree(port: number): Promise<void> {
  if (!(await isPortFree(port))) throw portTaken(port);
}

/** Whether a DevTools endpoint is where tools look for it. A Chrome that finds the port taken moves to `[::1]`. */
export function isOnPort(endpoint: string, port: number): boolean {
  return new URL(endpoint).origin === new URL(`ws://127.0.0.1:${port}`).origin;
}

/** An abstract socket is a lock that holds for the same processes as a port does, and ends with its owner. */
async function lock(name: string): Promise<Server | undefined> {
  const server = createServer().listen(`\0amp-profile-${name}`).unref();
  return once(server, 'listening').then(
    () => server,
    (error: NodeJS.ErrnoException) => (error.code === 'EADDRINUSE' ? undefined : Promise.reject(error)),
  );
}

/** Keeps other agents off a port, also while this one's Chrome restarts and the port itself is free (P11). */
export async function claimPort(port: number): Promise<{ close(): void }> {
  const claim = await lock(`agent-${port}`);
  if (claim) return claim;
  throw new Failure(
    `Port ${port} is taken by another orb's agent; stop that, or set AMP_PROFILE_CDP_PORT to a free port.`,
  );
}

/** Neither a program nor an agent has it. */
export async function isPortUnclaimed(port: number): Promise<boolean> {
  const isClaimed = new RegExp(`@amp-profile-agent-${port}@*$`, 'm').test(readFileSync('/proc/net/unix', 'latin1'));
  return !isClaimed && isPortFree(port);
}

/** A free port that no other amp-profile takes while this process lives. */
export async function reservePort(): Promise<number> {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const port = randomInt(FIRST_PORT, LAST_PORT);
    if ((await lock(`port-${port}`)) && (await isPortUnclaimed(port))) return port;
  }
  throw new Failure(`No port from ${FIRST_PORT} to ${LAST_PORT} is free; end some programs, then try again.`);
}
