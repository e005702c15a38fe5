import * as z from 'zod';

// A lease lets one orb at a time renew a token (M17). Leases are part of a site's state, so they hold across nodes.

/** A holder asks again while it waits for the site, so a lease runs out only if its orb is gone or cut off. */
export const LEASE_MS = 8000;
const MAX_LEASES = 64;

/** `spent`: the site replaced the token. `kept`: it did not. `unknown`: the request went out and had no answer. */
export const LeaseOutcome = z.enum(['spent', 'kept', 'unknown']);
export type LeaseOutcome = z.infer<typeof LeaseOutcome>;

/** Takes or extends a lease, or with an outcome ends it. */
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
  /** What became of this token under another orb's lease, unless it was kept. */
  earlier: LeaseOutcome.exclude(['kept']).optional(),
});
export type LeaseAnswer = z.infer<typeof LeaseAnswer>;

export interface Lease extends LeaseRequest {
  threadId: string;
  until: number;
}

const rivals = (a: LeaseRequest, b: LeaseRequest) => a.id !== b.id && (a.subject === b.subject || a.token === b.token);

/** Returns `leases` itself if nothing changes. Ended leases stay, oldest first, as the record of spent tokens. */
export function decideLease(
  leases: Lease[],
  request: LeaseRequest,
  threadId: string,
  now: number,
): { leases: Lease[]; answer: LeaseAnswer } {
  const own = leases.find(({ id }) => id === request.id);
  if (own && (own.threadId !== threadId || own.outcome)) return { leases, answer: { granted: false } };
  if (request.outcome) {
    const ended = own ? leases.with(leases.indexOf(own), { ...own, ...request }) : leases;
    return { leases: ended, answer: { granted: false } };
  }
  const isTaken = leases.some((lease) => rivals(lease, request) && !lease.outcome && lease.until > now);
  // A lease that ran out and went to another orb is not taken up again.
  if (isTaken || (own && !isLatestLease(leases, own.id))) return { leases, answer: { granted: false } };

  const uses = leases.filter((lease) => lease !== own && lease.token === request.token);
  const wasSpent = uses.some((lease) => lease.outcome === 'spent' && lease.threadId !== threadId);
  const last = uses.at(-1);
  const wasUnanswered = !!last && last.threadId !== threadId && (last.outcome ?? 'unknown') === 'unknown';
  const isSuperseded = (lease: Lease) => lease === own || (lease.outcome === 'kept' && rivals(lease, request));
  const granted = { ...request, threadId, until: now + LEASE_MS };
  return {
    leases: [...leases.filter((lease) => !isSuperseded(lease)), granted].slice(-MAX_LEASES),
    answer: { granted: true, earlier: wasSpent ? 'spent' : wasUnanswered ? 'unknown' : undefined },
  };
}

/** Whether nobody has renewed the same credential since this lease, even if it has ended. */
export function isLatestLease(leases: readonly Lease[], id: string | undefined): boolean {
  const own = leases.find((lease) => lease.id === id);
  return !!own && !leases.slice(leases.indexOf(own)).some((later) => rivals(later, own));
}
