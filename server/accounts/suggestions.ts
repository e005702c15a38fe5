import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Suggestion, SuggestionAnswer } from '../../shared/protocol/suggestions.ts';
import { newId } from '../crypto/ids.ts';
import type { SuggestionRow } from '../store/schema/schema.ts';
import type { Records, Store } from '../store/store.ts';
import type { OrbCaller } from './callers.ts';
import { activeThreadOf } from './orbs.ts';
import type { Profiles } from './profiles.ts';
import { findThread, granted } from './threads.ts';
import { checkRoomForProfile } from './user-limits.ts';

/** Shorter than the idle time-out of any usual proxy. */
const WAIT_MS = 20_000;

async function findSuggestion(records: Records, match: { ownerId: string; id: string } & Partial<SuggestionRow>) {
  const [suggestion] = await records.suggestions.where(match);
  if (suggestion) return suggestion;
  throw new ServiceError('not_found', 'That suggestion has been answered or replaced; look at the current ones.');
}

/** An orb asks for a new profile, and its owner decides (P6). */
export class Suggestions {
  constructor(
    private readonly store: Store,
    private readonly profiles: Profiles,
  ) {}

  suggest(orb: OrbCaller, name: string): Promise<Suggestion> {
    const { userId: ownerId, threadId } = orb;
    return this.store.asOwner(ownerId, async (records) => {
      // Refused now if the thread could not take the profile once approved.
      await granted(records, await activeThreadOf(records, orb), { profileId: newId('prf') });
      await checkRoomForProfile(records, ownerId);
      const [same] = await records.suggestions.where({ ownerId, threadId, name, state: 'pending' });
      const suggestion = same ?? { id: newId('sug'), ownerId, threadId, name, state: 'pending', createdAt: Date.now() };
      await records.suggestions.replace(suggestion);
      return suggestion;
    });
  }

  pending(ownerId: string): Promise<Suggestion[]> {
    return this.store.records.suggestions.where({ ownerId, state: 'pending' });
  }

  /** With a signal, it waits a while for the answer, or until that signal. */
  async get(orb: OrbCaller, id: string, wait?: AbortSignal): Promise<Suggestion> {
    const { records, bus } = this.store;
    let [isOver, wake] = [!wait, () => {}];
    const giveUp = () => {
      isOver = true;
      wake();
    };
    const timer = setTimeout(giveUp, WAIT_MS);
    wait?.addEventListener('abort', giveUp);
    const stopListening = bus.on('owner', ({ userId }) => userId === orb.userId && wake());
    try {
      for (;;) {
        const woken = new Promise<void>((resolve) => {
          wake = resolve;
        });
        await activeThreadOf(records, orb);
        const suggestion = await findSuggestion(records, { ownerId: orb.userId, threadId: orb.threadId, id });
        if (isOver || suggestion.state !== 'pending') return suggestion;
        await woken;
      }
    } finally {
      clearTimeout(timer);
      stopListening();
      wait?.removeEventListener('abort', giveUp);
    }
  }

  async answer(ownerId: string, id: string, answer: SuggestionAnswer): Promise<Suggestion> {
    const stillPending = (records: Records) => findSuggestion(records, { ownerId, id, state: 'pending' });
    const asked = await stillPending(this.store.records);
    const name = (answer.approve && answer.name) || asked.name;
    const answered: SuggestionRow = { ...asked, name, state: answer.approve ? 'approved' : 'declined' };
    const close = async (records: Records) => {
      await stillPending(records);
      await records.suggestions.replace(answered);
    };
    if (!answer.approve) await this.store.asOwner(ownerId, close);
    else {
      await this.profiles.create(ownerId, { name, allowAgent: true }, async (records, profile) => {
        await close(records);
        const thread = await findThread(records, ownerId, asked.threadId);
        await records.threads.save(
          await granted(records, thread, { profileId: profile.id, orbReadOnly: false, orbRenew: false }),
        );
      });
    }
    return answered;
  }
}
