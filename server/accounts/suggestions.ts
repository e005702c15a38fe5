import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Suggestion, SuggestionAnswer } from '../../shared/protocol/suggestions.ts';
import { newId } from '../crypto/ids.ts';
import type { SuggestionRow } from '../store/schema/schema.ts';
import type { Store, Tables } from '../store/store.ts';
import type { OrbCaller } from './callers.ts';
import { activeThreadOf } from './orbs.ts';
import type { Profiles } from './profiles.ts';
import { applyThreadUpdate, findThread } from './threads.ts';
import { checkProfileLimit } from './user-limits.ts';

/** Shorter than the idle time-out of any usual proxy. */
const WAIT_MS = 20_000;

async function findSuggestion(tables: Tables, match: { ownerId: string; id: string } & Partial<SuggestionRow>) {
  const [suggestion] = await tables.suggestions.where(match);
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
    return this.store.withUserLock(ownerId, async (tables) => {
      // A dry run, which throws now if the thread could not use the profile after its approval.
      await applyThreadUpdate(tables, await activeThreadOf(tables, orb), { profileId: newId('prf') });
      await checkProfileLimit(tables, ownerId);
      const [same] = await tables.suggestions.where({ ownerId, threadId, name, state: 'pending' });
      const suggestion = same ?? { id: newId('sug'), ownerId, threadId, name, state: 'pending', createdAt: Date.now() };
      await tables.suggestions.replace(suggestion);
      return suggestion;
    });
  }

  pending(ownerId: string): Promise<Suggestion[]> {
    return this.store.tables.suggestions.where({ ownerId, state: 'pending' });
  }

  /** Given a signal, long-polls: waits for the owner's answer, the time-out or the signal. */
  async get(orb: OrbCaller, id: string, wait?: AbortSignal): Promise<Suggestion> {
    const { tables, bus } = this.store;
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
        await activeThreadOf(tables, orb);
        const suggestion = await findSuggestion(tables, { ownerId: orb.userId, threadId: orb.threadId, id });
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
    const stillPending = (tables: Tables) => findSuggestion(tables, { ownerId, id, state: 'pending' });
    const asked = await stillPending(this.store.tables);
    const name = (answer.approve && answer.name) || asked.name;
    const answered: SuggestionRow = { ...asked, name, state: answer.approve ? 'approved' : 'declined' };
    const close = async (tables: Tables) => {
      await stillPending(tables);
      await tables.suggestions.replace(answered);
    };
    if (!answer.approve) await this.store.withUserLock(ownerId, close);
    else {
      await this.profiles.create(ownerId, { name, allowAgent: true }, async (tables, profile) => {
        await close(tables);
        const thread = await findThread(tables, ownerId, asked.threadId);
        await tables.threads.save(
          await applyThreadUpdate(tables, thread, { profileId: profile.id, orbReadOnly: false, orbRenew: false }),
        );
      });
    }
    return answered;
  }
}
