import type { Profile, Thread } from '../../../shared/client/index.ts';
import { count } from '../../../shared/model/count.ts';

export { count };

export function signedInTo({ signedInSites: { length }, expiredHosts, damaged }: Profile): string {
  if (damaged) return 'damaged on the server';
  const signedIn = length === 0 ? 'not signed in anywhere' : `signed in to ${count(length, 'site')}`;
  return expiredHosts.length > 0 ? `${signedIn}, ${expiredHosts.length} expired` : signedIn;
}

export const titleOf = (thread?: Pick<Thread, 'title'>) => thread?.title ?? 'Untitled thread';

/** The profiles that a thread has left and its orb may still hold (G7). Empty if there are none. */
export function leftProfiles({ mayHold, profileId, archived, clearing }: Thread, profilesEnabled: boolean): string {
  const left = mayHold.filter(({ id }) => clearing && (id !== profileId || archived || !profilesEnabled));
  return left.map(({ name }) => name ?? 'a deleted profile').join(', ');
}

/** The label for a thread's profile. It does not say "No Profile" while the orb may still be signed in. */
export function choiceOf(thread: Thread): string {
  return thread.profile ?? (thread.clearing ? `Leaving ${leftProfiles(thread, true)}` : 'No Profile');
}

const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });
export const dateOf = (iso: string) => DATE.format(new Date(iso));
