import { count } from '../model/count.ts';
import type { Thread } from '../protocol/threads.ts';

/** A change reaches an offline orb only when it connects, so each confirmation of a change says so (G7). */
export const OFFLINE_ORB_NOTICE = 'An orb that is offline keeps what it has until it connects.';

/** Says how many offline orbs may still hold a profile. The text starts with a space, or is empty if there are none. */
export function offlineNote(threads: Thread[], nameOrId: string): string {
  const isIt = ({ id, name }: Thread['mayHold'][number]) =>
    id === nameOrId || name?.toLowerCase() === nameOrId.toLowerCase();
  const { length } = threads.filter(({ online, mayHold }) => !online && mayHold.some(isIt));
  if (length === 0) return '';
  return ` ${count(length, 'offline orb')} may still be signed in with it until ${length === 1 ? 'that orb connects' : 'they connect'}.`;
}
