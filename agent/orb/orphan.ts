import { leftRunning } from '../chrome/chrome.ts';
import { askOrStartAgent } from '../control/detach.ts';
import type { Home } from './home.ts';
import type { Status } from './status.ts';
import { storedStatus } from './stored-status.ts';

/** `stop` with no agent. A Chrome that outlived its agent gets a new one, which saves what it has done and ends it. */
export async function stopOrphan(home: Home): Promise<Status> {
  return leftRunning(home.chrome) ? askOrStartAgent(home, { command: 'stop' }) : storedStatus(home);
}
