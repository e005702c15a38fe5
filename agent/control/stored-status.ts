import { existsSync } from 'node:fs';
import { cdpUrlOf, type Home } from '../config/home.ts';
import { chromeSettingsFrom } from '../config/settings.ts';
import { SaveState } from '../saves/state/save-state.ts';
import { ReplicaStore } from '../sync/link/replica-store.ts';
import type { Status } from './status.ts';

/** The status of an orb whose agent is not running. */
export function storedStatus(home: Home): Status {
  const store = existsSync(home.replica) ? new ReplicaStore(home.replica) : undefined;
  const { profile, pending = 0 } = store ?? {};
  store?.close();
  return {
    running: false,
    ready: false,
    connected: false,
    profile: profile?.name ?? null,
    readOnly: profile?.readOnly ?? false,
    renew: profile?.renew ?? false,
    cdpUrl: cdpUrlOf(chromeSettingsFrom(process.env).cdpPort),
    pending,
    saves: new SaveState(home.saves).status.saves,
    problems: ['The agent is not running; start it with "amp-profile agent --detach".'],
  };
}
