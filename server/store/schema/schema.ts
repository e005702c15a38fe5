import type { Kysely } from 'kysely';
import type { RequestState } from '../../../shared/protocol/requests.ts';
import type { TokenKind } from '../../../shared/protocol/token-kinds.ts';
import type { ThreadState } from './thread-state.ts';

// Times are Unix milliseconds. `sealed` columns are encrypted with the profile's key, and `…Hash` columns are keyed
// hashes.

export interface UserRow {
  id: string;
  name: string;
  lowerName: string;
  profilesEnabled: boolean;
  lastProfileId: string | null;
  createdAt: number;
}

/** The row of a revoked orb token is never deleted: an orb wipes itself only if told that its token is revoked (X4). */
export interface TokenRow {
  id: string;
  hash: string;
  kind: TokenKind;
  userId: string | null;
  threadId: string | null;
  /** A desktop link works only while its thread is at this generation. */
  generation: number | null;
  /** Limits an enrol token to this profile. */
  profileId: string | null;
  readOnly: boolean;
  renew: boolean;
  /** This enrol token created a thread that was shared and then deleted, so a guest may have the token (G5). */
  exposed: boolean;
  label: string | null;
  revoked: boolean;
  createdAt: number;
  expiresAt: number | null;
}

export interface ProfileRow {
  id: string;
  /** Null while a fork is being filled. */
  ownerId: string | null;
  name: string;
  lowerName: string;
  allowAgent: boolean;
  allowMultiplayer: boolean;
  sealedNeverSync: Buffer | null;
  /** The hash of the operator's never-sync list at the last purge. Empty if the owner's list has changed since. */
  purgedFor: string;
  seq: number;
  createdAt: number;
}

export interface ThreadRow extends Omit<ThreadState, 'mayHold'> {
  id: string;
  ownerId: string;
  title: string | null;
  externalId: string | null;
  /** The `externalId` that it had in common with another thread in format 1. Such threads are shared together (X8). */
  formerExternalId: string | null;
  enrolTokenId: string | null;
  orbTokenId: string;
  appliedId: string | null;
  temporary: boolean;
  /** When housekeeping first found a temporary thread's orb offline. */
  offlineSince: number | null;
  /** `HeldProfile[]` as JSON. */
  mayHold: string;
  revision: number;
  createdAt: number;
}

export interface SuggestionRow {
  id: string;
  threadId: string;
  ownerId: string;
  name: string;
  state: 'pending' | 'approved' | 'declined';
  createdAt: number;
}

export interface RequestRow {
  id: string;
  ownerId: string;
  profileId: string;
  /** The thread that asked first. It may have been deleted since. */
  threadId: string;
  hostHash: string;
  state: RequestState;
  sealed: Buffer;
  createdAt: number;
  endedAt: number | null;
}

export interface Schema {
  users: UserRow;
  tokens: TokenRow;
  profiles: ProfileRow;
  threads: ThreadRow;
  suggestions: SuggestionRow;
  requests: RequestRow;
  presence: { threadId: string; node: string; readyGeneration: number | null };
  /** `sweepAt` is when the sweeper next has something to remove from the site (D7). */
  sites: { profileId: string; siteHash: string; seq: number; sweepAt: number | null; sealed: Buffer };
  items: { profileId: string; siteHash: string; keyHash: string; sealed: Buffer };
  receipts: { profileId: string; threadId: string; siteHash: string; sealed: Buffer };
  activity: { profileId: string; id: string; sealed: Buffer };
  /** `kindTotals` is JSON, and null until the first change since format 1. */
  saves: { profileId: string; revision: string; size: number; units: number; kindTotals: string | null };
  units: { profileId: string; keyHash: string; sealed: Buffer };
  /** `name` is the chunk's name in the chunk store. */
  chunks: { profileId: string; chunkHash: string; name: string; size: number; keepUntil: number; isMissing: boolean };
  chunkUses: { profileId: string; keyHash: string; chunkHash: string };
}

export interface KeySchema {
  keys: { id: string; wrapped: Buffer; createdAt: number };
}

/** The database, or a transaction on it. */
export type Db = Kysely<Schema>;

export type EngineKind = 'sqlite' | 'postgres';
