/** What a thread may send to its profile (P8): everything, only renewed tokens, or nothing. */
export interface WriteAccess {
  readOnly: boolean;
  /** The thread is read-only, but still sends the tokens that it renews. Never true without `readOnly`. */
  renew: boolean;
}

export const WRITABLE: WriteAccess = { readOnly: false, renew: false };

export const sendsNothing = ({ readOnly, renew }: WriteAccess) => readOnly && !renew;

export const isSameWriteAccess = (a: WriteAccess, b: WriteAccess) => a.readOnly === b.readOnly && a.renew === b.renew;

/** Applies a partial update. `renew` implies read-only, and `readOnly` by itself turns `renew` off. */
export function changeWriteAccess(current: WriteAccess, { readOnly, renew }: Partial<WriteAccess>): WriteAccess {
  if (renew) return { readOnly: true, renew: true };
  const isUntouched = readOnly === undefined && renew === undefined;
  return { readOnly: readOnly ?? current.readOnly, renew: isUntouched && current.renew };
}

/** Allows only what both allow. */
export function stricterWriteAccess(a: WriteAccess, b: WriteAccess): WriteAccess {
  const readOnly = a.readOnly || b.readOnly;
  return { readOnly, renew: readOnly && !sendsNothing(a) && !sendsNothing(b) };
}

/** Returns a label for restricted access, or undefined for full write access. */
export function describeWriteAccess({ readOnly, renew }: Partial<WriteAccess>): string | undefined {
  if (renew) return 'read-only with renewals';
  return readOnly ? 'read-only' : undefined;
}
