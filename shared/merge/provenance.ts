import { type Change, type Operation, type Provenance, provenanceOf } from '../model/change.ts';
import { isCredential, provesLogin } from '../model/credential.ts';
import { fingerprintOfItem } from '../model/fingerprint.ts';

// How a change updates the provenance of credentials. Both the server and the orb that made the change compute it.

export function isSameProvenance(a: Provenance, b: Provenance): boolean {
  return a.login === b.login && a.loginId === b.loginId && a.visitor === b.visitor && a.renewals === b.renewals;
}

/** A new value inherits the login of the value that it replaces. `visitor` is not inherited by a different value. */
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
 * Returns the provenance of `credentials`, which are all those on the login's hosts. If the login set no credential,
 * the site promoted the visitor's session, so all belong to the login. Otherwise the rest only lose `visitor`, since
 * they may have been promoted too.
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
