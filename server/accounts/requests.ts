import { NamedHost } from '../../shared/model/named-host.ts';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { isWithin } from '../../shared/model/scope.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import {
  ADDRESS_RULE,
  type AskedSignIn,
  MAX_REASON_LENGTH,
  type NewSignInRequest,
  type RequestAnswer,
  type RequestState,
  type SignInRequest,
} from '../../shared/protocol/requests.ts';
import { newId } from '../crypto/ids.ts';
import type { Store, Tables } from '../store/store.ts';
import type { ProfileRecord } from '../store/tables/profiles.ts';
import type { RequestRecord } from '../store/tables/requests.ts';
import type { SignInEvent } from '../sync/interfaces.ts';
import type { Webhook } from '../webhook/webhook.ts';
import type { OrbCaller } from './callers.ts';
import { longPoll } from './long-poll.ts';
import { activeThreadOf, type Orbs } from './orbs.ts';
import type { Sites } from './sites.ts';

const PER_THREAD = { requests: 10, withinMs: 10 * 60_000 };
const PER_USER = { open: 100, perDay: 2000 };
const MAX_ASKERS = 500;
/** An orb that asks this soon after the sign-in saw the login page before it. */
const LATE_MS = 15_000;

type Asked = Omit<AskedSignIn, 'link'>;

/** The user name of an address could pose as its host. */
function parseAddress(text: string): URL {
  const url = URL.parse(text.trim());
  if (!url || !/^https?:$/.test(url.protocol)) throw new ServiceError('bad_request', ADDRESS_RULE);
  return Object.assign(url, { username: '', password: '' });
}

/** Line breaks and invisible characters, such as those that reverse text, could make a reason look like the address. */
function asOneLine(text = ''): string {
  const line = text
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .replace(/\p{Cf}/gu, '')
    .trim();
  return line.length > MAX_REASON_LENGTH ? `${line.slice(0, MAX_REASON_LENGTH - 1).toWellFormed()}…` : line;
}

async function checkLimits({ requests }: Tables, { userId: ownerId, threadId }: OrbCaller): Promise<void> {
  if ((await requests.count({ ownerId, threadId }, PER_THREAD.withinMs)) >= PER_THREAD.requests)
    throw new ServiceError(
      'too_fast',
      `This orb has asked for ${PER_THREAD.requests} sign-ins in 10 minutes; wait for an answer, or try again later.`,
    );
  if (
    (await requests.count({ ownerId, state: 'open' })) >= PER_USER.open ||
    (await requests.count({ ownerId })) >= PER_USER.perDay
  )
    throw new ServiceError(
      'too_fast',
      `The owner has ${PER_USER.open} open requests, or has had ${PER_USER.perDay} today; try again later.`,
    );
}

const askedOf = ({ id, state, askers }: RequestRecord, { threadId }: OrbCaller): Asked => ({
  id,
  state,
  tabId: askers.find((asker) => asker.threadId === threadId)?.tabId,
});

/** An orb asks its owner to sign in to a host, and waits (P12). */
export class Requests {
  constructor(
    private readonly store: Store,
    private readonly orbs: Orbs,
    private readonly sites: Sites,
    private readonly webhook: Webhook,
  ) {}

  /** Joins the open request for that host and profile, if there is one. */
  async ask(orb: OrbCaller, { url: address, reason, tabId }: NewSignInRequest): Promise<Asked> {
    const url = parseAddress(address);
    const { hostname: host } = url;
    const { userId: ownerId, threadId } = orb;
    const profile = await this.writableProfileOf(orb, host);
    const isSignedIn = new NamedHost(host).isSignedIn(await this.sites.signedIn(profile));

    const { request, thread, isNew } = await this.store.withUserLock(ownerId, async (tables) => {
      const thread = await activeThreadOf(tables, orb);
      if (thread.assignedId !== profile.id)
        throw new ServiceError('profile_in_use', "This thread's profile has just changed; ask again.");
      const latest = await tables.requests.latestFor(profile.id, host);
      const isLate = isSignedIn && latest?.state === 'signed_in' && Date.now() - (latest.endedAt ?? 0) < LATE_MS;
      const joined = latest?.state === 'open' || isLate ? latest : undefined;
      if (!joined) await checkLimits(tables, orb);
      const request: RequestRecord = joined ?? {
        id: newId('req'),
        ownerId,
        profileId: profile.id,
        threadId,
        state: 'open',
        createdAt: Date.now(),
        endedAt: null,
        url: url.href,
        host,
        reason: asOneLine(reason),
        askers: [],
      };
      const known = request.askers.find((asker) => asker.threadId === threadId);
      if (known) known.tabId = tabId ?? known.tabId;
      else request.askers = [...request.askers.slice(1 - MAX_ASKERS), { threadId, tabId }];
      await tables.requests.save(request);
      return { request, thread, isNew: !joined };
    });
    if (isNew)
      this.webhook.send({ type: 'sign_in.requested', ...(await this.detailsOf(request)), thread: thread.title });
    return askedOf(request, orb);
  }

  /** Given a signal, long-polls until the request has ended. */
  get(orb: OrbCaller, id: string, wait?: AbortSignal): Promise<Asked> {
    const { tables, bus } = this.store;
    const read = async (): Promise<Asked> => {
      const { assignedId } = await activeThreadOf(tables, orb);
      const [request] = await tables.requests.where({ ownerId: orb.userId, id });
      if (!request?.askers.some(({ threadId }) => threadId === orb.threadId))
        throw new ServiceError('not_found', 'That request has lapsed, or its host or profile was removed; ask again.');
      if (request.profileId !== assignedId)
        throw new ServiceError('not_found', 'This orb has left the profile that it asked about; ask again.');
      return askedOf(request, orb);
    };
    return longPoll(bus, orb.userId, wait, read, ({ state }) => state !== 'open');
  }

  async listOpen(ownerId: string): Promise<SignInRequest[]> {
    const { requests, profiles } = this.store.tables;
    const open = await requests.where({ ownerId, state: 'open' });
    const names = new Map(open.length > 0 ? (await profiles.ofOwner(ownerId)).map(({ id, name }) => [id, name]) : []);
    return open.map(({ id, url, host, reason, profileId, askers, createdAt }) => ({
      ...{ id, url, host, reason, profileId, profile: names.get(profileId) ?? '' },
      threadIds: askers.map(({ threadId }) => threadId),
      tabs: Object.fromEntries(askers.flatMap(({ threadId, tabId }) => (tabId ? [[threadId, tabId]] : []))),
      createdAt: new Date(createdAt).toISOString(),
    }));
  }

  async answer(ownerId: string, id: string, { outcome }: RequestAnswer): Promise<void> {
    if (!(await this.end(ownerId, id, outcome)))
      throw new ServiceError('not_found', 'That request has already ended; look at the open ones.');
  }

  /** A sign-in ends the requests for its host, and those for a parent or subdomain that it signs in too. */
  async onSignIn({ profileId, host, state }: SignInEvent): Promise<void> {
    const { requests, profiles } = this.store.tables;
    if (state === 'expired') {
      if (this.webhook.isOn)
        this.webhook.send({ type: 'sign_in.expired', host, profileId, ...(await profiles.namesOf(profileId)) });
      return;
    }
    const isRelated = (other: string) => isWithin(other, host) || isWithin(host, other);
    for (const request of await requests.where({ profileId, state: 'open' })) {
      const profile = isRelated(request.host) && (await profiles.find(request.ownerId, profileId));
      if (profile && new NamedHost(request.host).isSignedIn(await this.sites.signedIn(profile)))
        await this.end(request.ownerId, request.id, 'signed_in');
    }
  }

  private async writableProfileOf(orb: OrbCaller, host: string): Promise<ProfileRecord> {
    const { assignment } = await this.orbs.currentAccess(orb);
    const profile = assignment.profile && (await this.store.tables.profiles.find(orb.userId, assignment.profile.id));
    if (!profile)
      throw new ServiceError(
        'forbidden',
        'This thread has no profile to keep a sign-in; choose one with "amp-profile use".',
      );
    if (assignment.readOnly)
      throw new ServiceError(
        'forbidden',
        `This thread is read-only, so a sign-in here would not reach ${profile.name}; ask from a thread that may write.`,
      );
    if (new NeverSync(this.store.neverSyncOf(profile)).excludesHost(host))
      throw new ServiceError(
        'forbidden',
        `${profile.name} keeps nothing of ${host}; ask its owner to stop excluding that host, or go on without it.`,
      );
    return profile;
  }

  /** Returns false if the request is not open any more. */
  private async end(ownerId: string, id: string, state: Exclude<RequestState, 'open'>): Promise<boolean> {
    const ended = await this.store.withUserLock(ownerId, async ({ requests }) => {
      const [request] = await requests.where({ ownerId, id, state: 'open' });
      if (request) await requests.save({ ...request, state, endedAt: Date.now() });
      return request;
    });
    if (ended) this.webhook.send({ type: 'sign_in.resolved', ...(await this.detailsOf(ended)), outcome: state });
    return !!ended;
  }

  private async detailsOf({ id, host, reason, profileId, askers }: RequestRecord) {
    return {
      id,
      host,
      reason,
      profileId,
      threadIds: askers.map(({ threadId }) => threadId),
      ...(await this.store.tables.profiles.namesOf(profileId)),
    };
  }
}
