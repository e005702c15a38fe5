import type { Age } from '../../shared/merge/ageing.ts';
import type { Receipt } from '../../shared/model/change.ts';
import type { Lease } from '../../shared/model/lease.ts';
import type { RenewalRoute } from '../../shared/model/renewal-routes.ts';
import type { SignOuts } from '../../shared/model/sign-outs.ts';
import type { StoredItem } from '../../shared/model/site-state.ts';
import type { ActivityKind } from '../../shared/protocol/profiles.ts';
import type { Assignment, OrbMessage } from '../../shared/protocol/sync.ts';

// All that server/sync needs from outside. It has no timers or I/O of its own, so that a simulation can run it.

/** What is known of a site without reading its items. */
export interface SiteHead extends Age {
  site: string;
  version: string;
  epoch: number;
  size: number;
  count: number;
  /** The site counts as signed in before this time. */
  signedInUntil: number;
  updatedAt: number;
  /** Each of these is left out while it is empty. */
  signedInHosts?: [host: string, until: number][];
  signOuts?: SignOuts;
  routes?: RenewalRoute[];
  leases?: Lease[];
}

/** Its version is empty, as for a site that never was. */
export const NO_STATE = { version: '', epoch: 0, size: 0, count: 0, signedInUntil: 0, updatedAt: 0 };

/** An emptied site keeps its receipts this long, so that a retry does not count twice. */
export const EMPTY_SITE_MS = 7 * 86_400_000;

/** When a site next has something to be removed (D7). One that has had a sign-out keeps its head (M7). */
export function sweepTimeOf({ count, epoch, updatedAt, firstExpiry }: SiteHead): number | undefined {
  return count === 0 && epoch === 0 ? updatedAt + EMPTY_SITE_MS : firstExpiry;
}

export interface ProfileHead {
  /** How many commits the profile has had. */
  seq: number;
  /** The operator's and the owner's hosts. Changing them counts as a commit. */
  neverSync: string[];
  sites: SiteHead[];
  /** How many sites it has in all, which shows whether any have been dropped. */
  siteCount(): Promise<number>;
}

export interface StoredSite {
  head: SiteHead;
  items: StoredItem[];
}

/** `connection` tells clones of one orb apart. */
export type StoredReceipt = [changeId: string, connection: string, receipt: Receipt];

export interface Activity {
  at: number;
  kind: ActivityKind;
  site: string | null;
  threadId: string | null;
}

export interface Commit {
  profileId: string;
  /** The `seq` that it was merged on. The profile's becomes one more. */
  seq: number;
  /** Each site once, and each key once within it. */
  sites: { head: SiteHead; put: StoredItem[]; remove: string[]; removeAll?: true }[];
  /** Sites of which nothing stays, not even a head. */
  dropped?: string[];
  /** Each replaces the list of its site and thread. */
  receipts: { site: string; threadId: string; history: StoredReceipt[] }[];
  activity: Activity[];
  /** The owner's pages would show something else now. */
  notable: boolean;
}

export interface SiteStore {
  /** With the sites that were written after commit `since`. Undefined once the profile is deleted. */
  head(profileId: string, since: number): Promise<ProfileHead | undefined>;
  /** Those of the sites that exist, each as of one moment. */
  read(profileId: string, sites: string[]): Promise<StoredSite[]>;
  receipts(profileId: string, site: string, threadId: string): Promise<StoredReceipt[]>;
  /** Resolves once all of it is on disk; or with false and nothing written, if the profile is not at `seq`. */
  commit(commit: Commit): Promise<boolean>;
}

export interface SyncDependencies {
  store: SiteStore;
  now(): number;
  /** Short, random and never repeated. */
  newId(): string;
  /** Resolves once the messages that have already arrived have been read. */
  afterPendingInput(): Promise<void>;
}

export interface Transport {
  send(text: string): void;
  /** Bytes that the peer has not taken yet. */
  readonly buffered: number;
  /** Resolves when the peer has taken what was sent, or is gone. */
  drained(): Promise<void>;
  close(): void;
}

/** Where an orb stands with its thread. */
export interface OrbAccess {
  /** Rises with every change to the thread, so that a late answer cannot replace a newer one. */
  revision: number;
  assignment: Assignment;
  /** It is on record that the orb may hold the assigned profile (G2). */
  isMayHoldRecorded: boolean;
  /** The profiles to which the orb may send renewals and nothing else, be they assigned or handed in (P8). */
  renewalsOnly: string[];
  /** When the first of `assignment.handIn` runs out. */
  finalUploadEnds?: number;
}

export type OrbState = Omit<Extract<OrbMessage, { type: 'state' }>, 'type'>;

/** One orb's thread. Every call rejects with a ServiceError once its token is revoked. */
export interface OrbThread {
  currentAccess(): Promise<OrbAccess>;
  /** Puts on record that the orb may hold this profile, if it is still the assigned one. */
  recordMayHold(profileId: string): Promise<OrbAccess>;
  reportState(state: OrbState): Promise<void>;
}
