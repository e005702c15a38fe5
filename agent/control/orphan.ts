import { leftRunning } from '../chrome/chrome.ts';
import { isOnPort, isPortFree, portTaken } from '../chrome/ports.ts';
import { cdpUrlOf, type Home } from '../config/home.ts';
import { chromeSettingsFrom } from '../config/settings.ts';
import { askOrStartAgent } from './detach.ts';
import type { Status } from './status.ts';
import { storedStatus } from './stored-status.ts';

/** The port of a Chrome that outlived its agent. */
export function orphanPort(home: Home): number | undefined {
  const endpoint = leftRunning(home.chrome)?.endpoint;
  const port = endpoint && Number(new URL(endpoint).port);
  return port && isOnPort(endpoint, port) ? port : undefined;
}

/** `stop` with no agent. A Chrome that outlived its agent gets a new one, which saves what it has done and ends it. */
export async function stopOrphan(home: Home): Promise<Status> {
  if (!leftRunning(home.chrome)) return storedStatus(home);
  // Only with the token and the port that the Chrome had can its changes be saved.
  const port = orphanPort(home) ?? chromeSettingsFrom(process.env).cdpPort;
  const env = { ...process.env, AMP_PROFILE_TOKEN: '', AMP_PROFILE_CDP_PORT: String(port) };
  return askOrStartAgent(home, { command: 'stop' }, undefined, env);
}

/** Where this orb's Chrome is or will be. It throws if tools would find a stranger there (P11). */
export async function cdpUrlWithoutAgent(home: Home): Promise<string> {
  const { cdpPort } = chromeSettingsFrom(process.env);
  if (orphanPort(home) !== cdpPort && !(await isPortFree(cdpPort))) throw portTaken(cdpPort);
  return cdpUrlOf(cdpPort);
}
