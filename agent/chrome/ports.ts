import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { Failure } from '../failure.ts';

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

/** Chrome would quietly listen on another address, and tools would then attach to the stranger. */
export async function assertPortIsFree(port: number): Promise<void> {
  if (await isPortFree(port)) return;
  throw new Failure(`Port ${port} is taken by another program; stop that, or set AMP_PROFILE_CDP_PORT to a free port.`);
}

/** A free port that no other amp-profile takes while this process lives: it holds an abstract socket of that name. */
export async function reservePort(): Promise<number> {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const port = randomInt(FIRST_PORT, LAST_PORT);
    try {
      await once(createServer().listen(`\0amp-profile-port-${port}`).unref(), 'listening');
      await assertPortIsFree(port);
      return port;
    } catch {}
  }
  throw new Failure(`No port from ${FIRST_PORT} to ${LAST_PORT} is free; end some programs, then try again.`);
}
