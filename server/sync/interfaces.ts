import type { Age } from '../../shared/merge/ageing.ts';
import type { Receipt } from '../../shared/model/change.ts';
import type { Lease } from '../../shared/model/lease.ts';
import type { RenewalRoute } from '../../shared/model/renewal-routes.ts';
import type { HostSignIn } from '../../shared/model/sign-in-state.ts';
import type { SignOuts } from '../../shared/model/sign-outs.ts';
import type { StoredItem } from '../../shared/model/site-state.ts';
import type { ActivityKind } from '../../shared/protocol/profiles.ts';
import type { Assignment, OrbMessage } from '../../shared/protocol/sync.ts';

// The interfaces that server/sync depends on. It has no timers or I/O of its own, so that a simulation can run it.

/** A site's metadata, which is stored in its own row and can be read without the site's items. */
export interface SiteHead extends Age {
  site: string;
  version: string;
  epoch: number;
  size: number;
  count: number;
  /** The site counts as signed in before this time. */
  signedInUntil: number;
  updatedAt: number;
  /** This list and the next four are omitted when empty. */
  signedInHosts?: [host: string, until: number][];
  signIns?: HostSignIn[];
  signOuts?: SignOuts;
  routes?: RenewalRoute[];
  leases?: Lease[];
}

/** The head of a site that does not exist. Its version is empty. */
export const NO_STATE = { version: '', epoch: 0, size: 0, count: 0, signedInUntil: 0, updatedAt: 0 };

/** An emptied site keeps its receipts this long, so that a retried change is not applied twice. */
export const EMPTY_SITE_MS = 7 * 86_400_000;

/** When the sweeper next has work on a site (D7). An empty site that has had a sign-out is never removed (M7). */
export function sweepTimeOf({ count, epoch, updatedAt, firstExpiry }: SiteHead): number | undefined {
  return count === 0 && epoch === 0 ? updatedAt + EMPTY_SITE_MS : firstExpiry;
}

export interface ProfileHead {
  /** How many commits the profile has had. */
  seq: number;
  /** The operator's and the owner's never-sync hosts. A change to them raises `seq`. */
  neverSync: string[];
  sites: SiteHead[];
  /** Counts all of the profile's sites, to detect that some were dropped. */
  siteCount(): Promise<number>;
}

export interface StoredSite {
  head: SiteHead;
  items: StoredItem[];
}

/** A receipt that is kept to answer a retry. `connection` distinguishes clones of one orb. */
export type StoredReceipt = [changeId: string, connection: string, receipt: Receipt];

export interface Activity {
  at: number;
  kind: ActivityKind;
  site: string | null;
  threadId: string | null;
}

/** A host has gained a sign-in, or has turned one away. */
export interface SignInEvent {
  profileId: string;
  host: string;
  state: 'signed_in' | 'unknown' | 'expired';
}

export interface Commit {
  profileId: string;
  /** The profile's `seq` when the changes were merged. The commit raises it by one. */
  seq: number;
  /** Each site once, and each key once within it. */
  sites: { head: SiteHead; put: StoredItem[]; remove: string[]; removeAll?: true }[];
  /** Sites to delete completely, including their heads. */
  dropped?: string[];
  /** Each `history` replaces the stored receipts of its site and thread. */
  receipts: { site: string; threadId: string; history: StoredReceipt[] }[];
  activity: Activity[];
  /** The commit changes something that the web app shows. */
  notable: boolean;
}

export interface SiteStore {
  /** Includes the heads of the sites written after commit `since`. Returns undefined if the profile is deleted. */
  head(profileId: string, since: number): Promise<ProfileHead | undefined>;
  /** Reads those of the sites that exist. Each site is read from one snapshot. */
  read(profileId: string, sites: string[]): Promise<StoredSite[]>;
  receipts(profileId: string, site: string, threadId: string): Promise<StoredReceipt[]>;
  /** Resolves with true once the commit is durable. Writes nothing and gives false if the profile is not at `seq`. */
  commit(commit: Commit): Promise<boolean>;
}

export interface SyncDependencies {
  store: SiteStore;
  now(): number;
  /** Returns a short, random and unique ID. */
  newId(): string;
  /** Resolves once the messages that have already arrived have been read. */
  afterPendingInput(): Promise<void>;
  /** Called once the event is durable, on the node that committed it. */
  onSignIn?(event: SignInEvent): void;
}

export interface Transport {
  send(text: string): void;
  /** Bytes that are queued and not yet sent. */
  readonly buffered: number;
  /** Resolves when the queue is empty or the socket has closed. */
  drained(): Promise<void>;
  close(): void;
}

/** What an orb may currently read and write, according to its thread. */
export interface OrbAccess {
  /** Rises with every change to the thread, so that a stale result cannot replace a newer one. */
  revision: number;
  assignment: Assignment;
  /** The guard has recorded that the orb may hold the assigned profile (G2). */
  isMayHoldRecorded: boolean;
  /** The profiles, assigned or in a final upload, to which the orb may send only renewals (P8). */
  renewalsOnly: string[];
  /** The earliest deadline among the final uploads in `assignment.handIn`. */
  finalUploadEnds?: number;
}

export type OrbState = Omit<Extract<OrbMessage, { type: 'state' }>, 'type'>;

/** One orb's thread. Every call rejects with a ServiceError once its token is revoked. */
export interface OrbThread {
  currentAccess(): Promise<OrbAccess>;
  /** Records that the orb may hold this profile, if it is still the assigned one. */
  recordMayHold(profileId: string): Promise<OrbAccess>;
  reportState(state: OrbState): Promise<void>;
}
