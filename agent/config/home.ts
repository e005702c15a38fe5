import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { Failure } from '../util/failure.ts';

/** Where an orb keeps its state. Everything of a profile lies under `profile`, so that one removal wipes it. */
export function homeAt(root: string) {
  const profile = join(root, 'profile');
  return {
    root,
    identity: join(root, 'orb.json'),
    lock: join(root, 'agent.lock'),
    log: join(root, 'agent.log'),
    extension: join(root, 'extension'),
    /** A profile that is being deleted. It is renamed first, so that a crash cannot leave half of one in place. */
    trash: join(root, 'trash'),
    profile,
    replica: join(profile, 'replica.db'),
    chrome: join(profile, 'chrome'),
    /**
     * Exists if loopback hosts were not synced in the running Chrome, whose data for them may differ from the
     * replica's.
     */
    ownLoopback: join(profile, 'own-loopback'),
    saves: join(profile, 'saves'),
  };
}
export type Home = ReturnType<typeof homeAt>;

export function homeFrom(env: NodeJS.ProcessEnv): Home {
  return homeAt(
    resolve(
      env.AMP_PROFILE_HOME || join(env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'amp-profile', 'orb'),
    ),
  );
}

export const DEFAULT_CDP_PORT = 9222;

export function cdpUrlOf(port: number | string): string {
  return `http://127.0.0.1:${port}`;
}

/** P10: an orb runs only on Linux. */
export function assertLinux(): void {
  if (process.platform === 'linux') return;
  throw new Failure('Orbs run on Linux only; run the amp-profile-orb container image instead.');
}
