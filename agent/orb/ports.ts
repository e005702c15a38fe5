import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { assertPortIsFree } from '../chrome/process.ts';
import { Failure } from '../failure.ts';

/** Below the range from which Linux gives out ports, so that no connection takes one before Chrome does. */
const [FIRST_PORT, LAST_PORT] = [20_000, 32_000];
const ATTEMPTS = 200;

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
