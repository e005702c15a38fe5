import type { Kysely } from 'kysely';
import type { TokenKind } from '../../../shared/protocol/token-kinds.ts';
import type { ThreadState } from './thread-state.ts';

// Times are Unix milliseconds. `sealed` columns are encrypted under the profile's key, and `…Hash` ones keyed by it.

export interface UserRow {
  id: string;
  name: string;
  lowerName: string;
  profilesEnabled: boolean;
  lastProfileId: string | null;
  createdAt: number;
}

/** A revoked orb token keeps its row for good: only a token known to be revoked makes an orb wipe itself (X4). */
export interface TokenRow {
  id: string;
  hash: string;
  kind: TokenKind;
  userId: string | null;
  threadId: string | null;
  /** The one generation of its thread for which a desktop link works. */
  generation: number | null;
  /** The one profile that an enrol token reaches. */
  profileId: string | null;
  readOnly: boolean;
  renew: boolean;
  /** A thread that this enrol token made was shared and then deleted, so it can never be reset (G5). */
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
  /** The operator's never-sync list for which stored data was last purged; empty when the owner's list has grown. */
  purgedFor: string;
  seq: number;
  createdAt: number;
}

export interface ThreadRow extends Omit<ThreadState, 'mayHold'> {
  id: string;
  ownerId: string;
  title: string | null;
  externalId: string | null;
  /** The host's thread ID that it shared with another thread in format 1. Such twins are shared together (X8). */
  formerExternalId: string | null;
  enrolTokenId: string | null;
  orbTokenId: string;
  appliedId: string | null;
  temporary: boolean;
  /** When housekeeping first found a temporary thread's orb away. */
  offlineSince: number | null;
  /** JSON. */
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

export interface Schema {
  users: UserRow;
  tokens: TokenRow;
  profiles: ProfileRow;
  threads: ThreadRow;
  suggestions: SuggestionRow;
  presence: { threadId: string; node: string; readyGeneration: number | null };
  /** `sweepAt` is when the site next has something to be removed (D7). */
  sites: { profileId: string; siteHash: string; seq: number; sweepAt: number | null; sealed: Buffer };
  items: { profileId: string; siteHash: string; keyHash: string; sealed: Buffer };
  receipts: { profileId: string; threadId: string; siteHash: string; sealed: Buffer };
  activity: { profileId: string; id: string; sealed: Buffer };
  /** `kindTotals` is JSON, and null until the first change since format 1. */
  saves: { profileId: string; revision: string; size: number; units: number; kindTotals: string | null };
  units: { profileId: string; keyHash: string; sealed: Buffer };
  /** `name` is the chunk's in the chunk store. */
  chunks: { profileId: string; chunkHash: string; name: string; size: number; keepUntil: number; isMissing: boolean };
  chunkUses: { profileId: string; keyHash: string; chunkHash: string };
}

export interface KeySchema {
  keys: { id: string; wrapped: Buffer; createdAt: number };
}

/** The database, or a transaction on it. */
export type Db = Kysely<Schema>;

export type EngineKind = 'sqlite' | 'postgres';
