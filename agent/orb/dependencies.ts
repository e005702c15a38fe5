import type { SaveScheduler } from '../saves/scheduler.ts';
import type { Uplink } from '../sync/link/uplink.ts';
import type { LocalProfiles } from '../sync/local-profiles.ts';
import type { Conditions } from '../util/waiting.ts';
import type { BrowserHandle } from './state.ts';

/** Starts and finds Chromes on the orb's folder, with the profile that is on its disk. */
export interface BrowserLauncher<Browser> {
  start(): Promise<Browser>;
  /** Takes over a Chrome that is already running, if there is one. */
  adopt(): Promise<Browser | undefined>;
  /** Ends a Chrome that is running unwatched, if there is one. */
  killOrphan(): Promise<void>;
}

/** All I/O of the life cycle goes through these, so that a simulation can replace them. */
export interface OrbDependencies<Browser extends BrowserHandle = BrowserHandle> {
  uplink: Pick<Uplink, 'state' | 'assignment' | 'movedAt' | 'send' | 'retry' | 'choose' | 'leaveOffline'>;
  profiles: Pick<
    LocalProfiles,
    | 'currentId'
    | 'incomingId'
    | 'hasAssigned'
    | 'mayUpload'
    | 'pending'
    | 'isUpToDate'
    | 'isDiscarded'
    | 'isIncomingComplete'
    | 'hasIncompleteProfile'
    | 'hasTrash'
    | 'watchPending'
    | 'applyAssignment'
    | 'discard'
    | 'storeIncoming'
    | 'wipe'
    | 'emptyTrash'
  >;
  saves: Pick<
    SaveScheduler,
    'expect' | 'restore' | 'save' | 'saveAll' | 'saveAtStop' | 'unsavedUnit' | 'interrupt' | 'stop'
  >;
  launcher: BrowserLauncher<Browser>;
  /** Must be told of every change to the uplink or the profiles. */
  conditions: Conditions;
  log(event: string, error?: unknown): void;
}
