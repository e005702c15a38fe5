import * as z from 'zod';
import { Change, Epoch, Receipt } from '../model/change.ts';
import { LeaseAnswer, LeaseRequest } from '../model/lease.ts';
import { MAX_EMPTY_SITES, MAX_SITES } from '../model/limits.ts';
import { RenewalRoute } from '../model/renewal-routes.ts';
import { SignInEvidence } from '../model/sign-in-state.ts';
import { SignOuts } from '../model/sign-outs.ts';
import { StoredItem } from '../model/site-state.ts';
import { ErrorCode } from './errors.ts';

/** Raise this with every change to a message below. */
export const PROTOCOL_VERSION = 2;

const Id = z.string().min(1).max(64);
const Site = z.string().min(1).max(255);
/** Random for each state of a site, so that it stays unique after a restore. Empty for a site that has no state. */
const Version = z.string().max(64);

/** The server's instruction to an orb: which profile to run, and with what access. */
export const Assignment = z.object({
  threadId: Id,
  /** Rises whenever the thread's profile changes. */
  generation: z.int(),
  profile: z.object({ id: Id, name: z.string() }).nullable(),
  readOnly: z.boolean(),
  /** The thread is read-only, but sends the tokens that it renews (P8). An orb's file of format 1 lacks this field. */
  renew: z.boolean().default(false),
  /** The never-sync hosts that the operator and the owner have added (X3). */
  neverSync: z.array(z.string()),
  /** Earlier profiles to which the orb may still make a final upload (X1). It must wipe any other profile at once. */
  handIn: z.array(Id),
});
export type Assignment = z.infer<typeof Assignment>;

export const OrbMessage = z.discriminatedUnion('type', [
  /** The first message, sent once. The server answers with an assignment. */
  z.object({ type: z.literal('hello'), protocol: z.int() }),
  /** Reports which profile is on the orb's disk as of this generation, and whether Chrome is running with it. */
  z.object({ type: z.literal('state'), generation: z.int(), holds: Id.nullable(), ready: z.boolean() }),
  /**
   * Asks for the sites that differ, then for every update. `have` is a digest of all versions, or the list of them. The
   * server answers a stale digest with `outdated`.
   */
  z.object({
    type: z.literal('subscribe'),
    profileId: Id,
    have: z.union([z.string().max(64), z.array(z.tuple([Site, Version])).max(MAX_SITES + MAX_EMPTY_SITES)]),
  }),
  z.object({ type: z.literal('change'), profileId: Id, change: Change }),
  /** Asks for the exclusive right to renew a token, or reports the outcome (M17). */
  z.object({ type: z.literal('lease'), profileId: Id, site: Site, lease: LeaseRequest }),
  /** What a page showed of a sign-in (H6). It follows the changes that it is about. */
  z.object({ type: z.literal('evidence'), profileId: Id, evidence: SignInEvidence }),
]);
export type OrbMessage = z.infer<typeof OrbMessage>;

/** A site's whole state. A large one comes in consecutive parts, all but the last with `more`. */
export const Snapshot = z.object({
  site: Site,
  version: Version,
  epoch: Epoch,
  items: z.array(StoredItem),
  signOuts: SignOuts.optional(),
  routes: z.array(RenewalRoute).optional(),
  more: z.literal(true).optional(),
});
export type Snapshot = z.infer<typeof Snapshot>;

export const Update = z.object({
  site: Site,
  version: Version,
  epoch: Epoch,
  put: z.array(StoredItem),
  remove: z.array(z.string()),
  signOuts: SignOuts.optional(),
  routes: z.array(RenewalRoute).optional(),
});
export type Update = z.infer<typeof Update>;

export const ServerMessage = z.discriminatedUnion('type', [
  z.object({ type: z.literal('assignment'), assignment: Assignment }),
  /** The server's time, against which cookies' expiries are measured (L10). It precedes the answer to `subscribe`. */
  z.object({ type: z.literal('clock'), profileId: Id, now: z.number() }),
  z.object({ type: z.literal('outdated'), profileId: Id }),
  z.object({ type: z.literal('sites'), profileId: Id, sites: z.array(Snapshot) }),
  /** Every site that differed has been sent. */
  z.object({ type: z.literal('synced'), profileId: Id }),
  z.object({ type: z.literal('update'), profileId: Id, update: Update }),
  /** The change is durable. A subscriber receives the resulting update before this. */
  z.object({ type: z.literal('ack'), profileId: Id, site: Site, id: Id, receipt: Receipt }),
  /** The answer to a lease request. A subscriber receives every earlier update before this. */
  z.object({ type: z.literal('leased'), profileId: Id, id: Id, answer: LeaseAnswer }),
  /** The answer to `evidence`, once that is durable or has been ignored. */
  z.object({ type: z.literal('recorded'), profileId: Id }),
  /** A viewer wants the Desktop of this generation. The orb answers by opening `/v1/orb/desktop/<session>`. */
  z.object({ type: z.literal('watch'), session: Id, generation: z.int() }),
  /** Why the server is about to close this socket. */
  z.object({ type: z.literal('error'), code: ErrorCode, message: z.string() }),
]);
export type ServerMessage = z.infer<typeof ServerMessage>;
