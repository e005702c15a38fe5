import { ServiceError } from '../../shared/protocol/errors.ts';
import type { Suggestion, SuggestionAnswer } from '../../shared/protocol/suggestions.ts';
import { newId } from '../crypto/ids.ts';
import type { SuggestionRow } from '../store/schema/schema.ts';
import type { Store, Tables } from '../store/store.ts';
import type { Webhook } from '../webhook/webhook.ts';
import type { OrbCaller } from './callers.ts';
import { longPoll } from './long-poll.ts';
import { activeThreadOf } from './orbs.ts';
import type { Profiles } from './profiles.ts';
import { applyThreadUpdate, findThread } from './threads.ts';
import { checkProfileLimit } from './user-limits.ts';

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
    private readonly webhook: Webhook,
  ) {}

  async suggest(orb: OrbCaller, name: string): Promise<Suggestion> {
    const { userId: ownerId, threadId } = orb;
    const { suggestion, event } = await this.store.withUserLock(ownerId, async (tables) => {
      const thread = await activeThreadOf(tables, orb);
      // A dry run, which throws now if the thread could not use the profile after its approval.
      await applyThreadUpdate(tables, thread, { profileId: newId('prf') });
      await checkProfileLimit(tables, ownerId);
      const [same] = await tables.suggestions.where({ ownerId, threadId, name, state: 'pending' });
      const suggestion = same ?? { id: newId('sug'), ownerId, threadId, name, state: 'pending', createdAt: Date.now() };
      await tables.suggestions.replace(suggestion);
      const event = { id: suggestion.id, owner: tables.user.name, profile: name, threadId, thread: thread.title };
      return { suggestion, event: same ? undefined : event };
    });
    if (event) this.webhook.send({ type: 'profile.suggested', ...event });
    return suggestion;
  }

  /** An archived thread cannot take an answer, so its suggestion is not shown. */
  async pending(ownerId: string): Promise<Suggestion[]> {
    const { suggestions, threads } = this.store.tables;
    const pending = await suggestions.where({ ownerId, state: 'pending' });
    const asking = await Promise.all(pending.map(({ threadId }) => threads.find(ownerId, threadId)));
    return pending.filter((_, at) => !asking[at]?.archived);
  }

  /** Given a signal, long-polls: waits for the owner's answer, the time-out or the signal. */
  async get(orb: OrbCaller, id: string, wait?: AbortSignal): Promise<Suggestion> {
    const { tables, bus } = this.store;
    const read = async () => {
      await activeThreadOf(tables, orb);
      return findSuggestion(tables, { ownerId: orb.userId, threadId: orb.threadId, id });
    };
    return longPoll(bus, orb.userId, wait, read, ({ state }) => state !== 'pending');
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
