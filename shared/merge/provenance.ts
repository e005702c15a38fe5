import { type Change, type Operation, type Provenance, provenanceOf } from '../model/change.ts';
import { isCredential, provesLogin } from '../model/credential.ts';
import { fingerprintOfItem } from '../model/fingerprint.ts';

// How a change moves the marks on credentials. The server and the orb that made the change both work it out.

export function isSameProvenance(a: Provenance, b: Provenance): boolean {
  return a.login === b.login && a.loginId === b.loginId && a.visitor === b.visitor && a.renewals === b.renewals;
}

/** A new value belongs to the same login as the one that it replaces. It is a visitor's only on fresh evidence. */
export function provenanceAfter(
  { action }: Pick<Change, 'action'>,
  { item, old, role }: Operation,
  replaced: Provenance = {},
): Provenance {
  if (!item || !isCredential(item)) return {};
  const isSameValue = old?.print === fingerprintOfItem(item);
  const login = replaced.login || provesLogin(item) || undefined;
  const visitor = (!login && (role === 'visitor' || (isSameValue && replaced.visitor))) || undefined;
  const renewals = (replaced.renewals ?? 0) + (action === 'renewal' && !isSameValue ? 1 : 0);
  return provenanceOf({ login, loginId: replaced.loginId, visitor, renewals });
}

/**
 * The marks of each of `credentials`, which are those on a login's hosts. A login that sets none has promoted the
 * session that the visitor had. One that sets some may have done so too, so the others no longer count as a visitor's.
 */
export function provenanceAfterLogin(
  loginId: string,
  operations: readonly Operation[],
  credentials: readonly string[],
  current: (key: string) => Provenance,
): [key: string, Provenance][] {
  const set = new Set(
    operations.flatMap(({ key, item, role }) => (role !== 'carried' && isCredential(item) ? key : [])),
  );
  return credentials.map((key) => [
    key,
    set.size === 0 || set.has(key) ? { login: true, loginId } : provenanceOf({ ...current(key), visitor: undefined }),
  ]);
}
