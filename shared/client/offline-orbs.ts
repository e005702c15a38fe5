import { count } from '../model/count.ts';
import type { Thread } from '../protocol/threads.ts';

/** A change reaches an offline orb only when it connects, so what confirms a change names the gap (G7). */
export const OFFLINE_ORB_NOTICE = 'An orb that is offline keeps what it has until it connects.';

/** The same as a count, for the threads whose orb may hold a profile. It starts with a space, or is empty. */
export function offlineNote(threads: Thread[], nameOrId: string): string {
  const isIt = ({ id, name }: Thread['mayHold'][number]) =>
    id === nameOrId || name?.toLowerCase() === nameOrId.toLowerCase();
  const { length } = threads.filter(({ online, mayHold }) => !online && mayHold.some(isIt));
  if (length === 0) return '';
  return ` ${count(length, 'offline orb')} may still be signed in with it until ${length === 1 ? 'that orb connects' : 'they connect'}.`;
}
