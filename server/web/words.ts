import type { Profile, Thread } from '../../shared/client/index.ts';
import { count } from '../../shared/model/count.ts';

export { count };

export function signedInTo({ signedInSites: { length }, damaged }: Profile): string {
  if (damaged) return 'damaged on the server';
  return length === 0 ? 'not signed in anywhere' : `signed in to ${count(length, 'site')}`;
}

export const titleOf = (thread?: Pick<Thread, 'title'>) => thread?.title ?? 'Untitled thread';

const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });
export const dateOf = (iso: string) => DATE.format(new Date(iso));
