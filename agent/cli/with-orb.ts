import { constants } from 'node:os';
import type { Client } from '../../shared/client/client.ts';
import type { Status } from '../control/status.ts';
import { TemporaryOrb, type ThreadOptions } from '../control/temporary-orb.ts';
import { plain } from './output.ts';
import { withProgress } from './progress.ts';

const SIGNALS: NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'];

export const statusOfSignal = (signal: NodeJS.Signals) => 128 + constants.signals[signal];

export const tell = (text: string) => process.stderr.write(`${plain(text)}\n`);

export interface OrbInUse {
  orb: TemporaryOrb;
  status: Status;
  onSignal(listener: (signal: NodeJS.Signals) => void): void;
}

/** Runs `work` with an orb, which is then saved and wiped. No signal cuts that short; they go to `work`. */
export async function withOrb(
  client: Client,
  options: ThreadOptions,
  work: (inUse: OrbInUse) => Promise<number>,
): Promise<number> {
  let early: NodeJS.Signals | undefined;
  let listener = (signal: NodeJS.Signals) => {
    early = signal;
  };
  for (const signal of SIGNALS) process.on(signal, () => listener(signal));
  const onSignal = (next: typeof listener) => {
    listener = next;
  };

  const orb = new TemporaryOrb(client);
  const end = async () => {
    const { lines, isLost } = await withProgress((show) => orb.end(show)).finally(() => orb.letGo());
    for (const line of lines) tell(line);
    return isLost;
  };
  let exitStatus: number;
  try {
    const status = await withProgress((show) => orb.start(options, show));
    exitStatus = early ? statusOfSignal(early) : await work({ orb, status, onSignal });
  } catch (error) {
    await end();
    throw error;
  }
  // Work that failed keeps its own status. Work that succeeded has still failed if its changes are lost (D8).
  const isLost = await end();
  return exitStatus || (isLost ? 1 : 0);
}
