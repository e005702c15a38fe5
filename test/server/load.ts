import { randomUUID } from 'node:crypto';
import { cookie } from '../support/wire-orb.ts';

/** Writes new cookies to a few sites until the orb's socket closes, and notes each that was acknowledged. */
export async function writeUntilCutOff(orb, acknowledged) {
  for (let count = 0; ; count++) {
    const item = cookie(`site${count % 3}.test`, randomUUID(), 'x');
    try {
      await orb.write(item);
    } catch {
      return;
    }
    orb.inbox.length = 0;
    acknowledged.push(item);
  }
}
