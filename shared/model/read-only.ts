/** What a thread may send to its profile (P8): everything, only renewed tokens, or nothing. */
export interface ReadOnlyTerms {
  readOnly: boolean;
  /** It still hands back the tokens that it renews. Never true without `readOnly`. */
  renew: boolean;
}

export const WRITABLE: ReadOnlyTerms = { readOnly: false, renew: false };

export const sendsNothing = ({ readOnly, renew }: ReadOnlyTerms) => readOnly && !renew;

export const isSameTerms = (a: ReadOnlyTerms, b: ReadOnlyTerms) => a.readOnly === b.readOnly && a.renew === b.renew;

/** The terms after a request. `renew` implies read-only, and `readOnly` by itself asks for no renewals. */
export function changeTerms(current: ReadOnlyTerms, { readOnly, renew }: Partial<ReadOnlyTerms>): ReadOnlyTerms {
  if (renew) return { readOnly: true, renew: true };
  const isUntouched = readOnly === undefined && renew === undefined;
  return { readOnly: readOnly ?? current.readOnly, renew: isUntouched && current.renew };
}

/** Allows only what both allow. */
export function stricterTerms(a: ReadOnlyTerms, b: ReadOnlyTerms): ReadOnlyTerms {
  const readOnly = a.readOnly || b.readOnly;
  return { readOnly, renew: readOnly && !sendsNothing(a) && !sendsNothing(b) };
}

/** Undefined for one that may write. */
export function describeTerms({ readOnly, renew }: Partial<ReadOnlyTerms>): string | undefined {
  if (renew) return 'read-only with renewals';
  return readOnly ? 'read-only' : undefined;
}
