import { LEASE_MS, type Lease, type LeaseAnswer, type LeaseRequest } from '../model/lease.ts';

const MAX_LEASES = 64;

const competes = (a: LeaseRequest, b: LeaseRequest) =>
  a.id !== b.id && (a.subject === b.subject || a.token === b.token);

/**
 * Grants, extends or ends a lease. Returns the same `leases` array if nothing changes. Ended leases stay in the list,
 * oldest first, as the record of spent tokens.
 */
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
  const isTaken = leases.some((lease) => competes(lease, request) && !lease.outcome && lease.until > now);
  // An expired lease cannot be extended once another orb has taken over.
  if (isTaken || (own && !isLatestLease(leases, own.id))) return { leases, answer: { granted: false } };

  const uses = leases.filter((lease) => lease !== own && lease.token === request.token);
  const wasSpent = uses.some((lease) => lease.outcome === 'spent' && lease.threadId !== threadId);
  const last = uses.at(-1);
  const wasUnanswered = !!last && last.threadId !== threadId && (last.outcome ?? 'unknown') === 'unknown';
  const isSuperseded = (lease: Lease) => lease === own || (lease.outcome === 'kept' && competes(lease, request));
  const granted = { ...request, threadId, until: now + LEASE_MS };
  return {
    leases: [...leases.filter((lease) => !isSuperseded(lease)), granted].slice(-MAX_LEASES),
    answer: { granted: true, earlier: wasSpent ? 'spent' : wasUnanswered ? 'unknown' : undefined },
  };
}

/** Whether no later lease exists for the same credential. This lease itself may have ended. */
export function isLatestLease(leases: readonly Lease[], id: string | undefined): boolean {
  const own = leases.find((lease) => lease.id === id);
  return !!own && !leases.slice(leases.indexOf(own)).some((later) => competes(later, own));
}
