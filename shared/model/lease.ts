import * as z from 'zod';

// A lease lets one orb at a time renew a token (M17). Leases are part of a site's state, so they hold across nodes.

/** The holder extends its lease while it waits for the site, so a lease expires only if the orb dies or disconnects. */
export const LEASE_MS = 8000;

/** `spent`: the site replaced the token. `kept`: it did not. `unknown`: the request was sent but got no response. */
export const LeaseOutcome = z.enum(['spent', 'kept', 'unknown']);
export type LeaseOutcome = z.infer<typeof LeaseOutcome>;

/** Takes or extends a lease. With an `outcome`, ends it. */
export const LeaseRequest = z.object({
  id: z.string().min(1).max(64),
  /** The fingerprint of the credential's key, or of the token if that is not found in storage. */
  subject: z.string().max(64),
  /** The fingerprint of the token. */
  token: z.string().max(64),
  outcome: LeaseOutcome.optional(),
});
export type LeaseRequest = z.infer<typeof LeaseRequest>;

export const LeaseAnswer = z.object({
  granted: z.boolean(),
  /** The outcome of another orb's earlier lease on this token, unless that was `kept`. */
  earlier: LeaseOutcome.exclude(['kept']).optional(),
});
export type LeaseAnswer = z.infer<typeof LeaseAnswer>;

export interface Lease extends LeaseRequest {
  threadId: string;
  until: number;
}
