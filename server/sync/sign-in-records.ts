import type { HostSignIn } from '../../shared/model/sign-in-state.ts';
import { countOverLimit } from './head-lists.ts';
import type { SignInEvent } from './interfaces.ts';

/** A real site has fewer hosts with a sign-in. */
const MAX_HOSTS = 64;

/** Replaces the records of the changed hosts. Past the limits, those that changed longest ago are dropped (D5). */
export function withRecords(records: HostSignIn[], changed: HostSignIn[], sizeLimit: number): HostSignIn[] {
  const others = records.filter(({ host }) => !changed.some((next) => next.host === host));
  const all = [...others, ...changed].slice(-MAX_HOSTS);
  return all.slice(countOverLimit(all, sizeLimit));
}

/** The changes that the owner may be waiting for. With `isNew`, a record counts even if its state is as before. */
export function eventsOf(records: HostSignIn[], changed: HostSignIn[], isNew: boolean) {
  return changed.flatMap(({ host, state }): Pick<SignInEvent, 'host' | 'state'>[] => {
    const isSame = records.some((old) => old.host === host && old.state === state);
    if (state === 'signed_out' || state === 'tab_only') return [];
    return isSame && (!isNew || state === 'expired') ? [] : [{ host, state }];
  });
}
