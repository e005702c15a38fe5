import type { Item } from '../model/item.ts';
import { CreatedToken, CreatedUser, Me, type NewToken, Settings, type Token, TokenList } from '../protocol/accounts.ts';
import {
  ActivityLog,
  type LogEntry,
  type NewProfile,
  Profile,
  ProfileList,
  type ProfilePatch,
  SHARED_DOMAINS_HEADER,
  SiteList,
  type SiteSummary,
} from '../protocol/profiles.ts';
import {
  AskedSignIn,
  type NewSignInRequest,
  type RequestAnswer,
  type SignInRequest,
  SignInRequestList,
} from '../protocol/requests.ts';
import { Suggestion, type SuggestionAnswer, SuggestionList } from '../protocol/suggestions.ts';
import { Assignment } from '../protocol/sync.ts';
import {
  CreatedThread,
  Link,
  type NewThread,
  type OrbChoice,
  type OrbTitle,
  OrbToken,
  Thread,
  type ThreadEnding,
  ThreadList,
  type ThreadPatch,
} from '../protocol/threads.ts';
import { type ImportBatch, ImportReport, ItemList } from '../protocol/transfers.ts';
import { jsonRequest, path, Requester } from './requester.ts';

const sharedDomainsOf = ({ headers }: Response) => headers.get(SHARED_DOMAINS_HEADER)?.match(/[^, ]+/g) ?? [];
const queryOf = (ending?: ThreadEnding) => (ending?.discard ? '?discard=true' : '');

/** The HTTP API. Wherever a profile is named, its ID works too. Every failure is a ServiceError. */
export class Client extends Requester {
  me(): Promise<Me> {
    return this.json(Me, 'GET', '/v1/me');
  }
  updateSettings(patch: Partial<Settings>): Promise<Settings> {
    return this.json(Settings, 'PATCH', '/v1/settings', patch);
  }

  async listProfiles(): Promise<Profile[]> {
    return (await this.json(ProfileList, 'GET', '/v1/profiles')).profiles;
  }
  createProfile(profile: NewProfile): Promise<Profile> {
    return this.json(Profile, 'POST', '/v1/profiles', profile);
  }
  getProfile(profile: string): Promise<Profile> {
    return this.json(Profile, 'GET', path`/v1/profiles/${profile}`);
  }
  updateProfile(profile: string, patch: ProfilePatch): Promise<Profile> {
    return this.json(Profile, 'PATCH', path`/v1/profiles/${profile}`, patch);
  }
  async deleteProfile(profile: string): Promise<void> {
    await this.send(path`/v1/profiles/${profile}`, { method: 'DELETE' });
  }
  forkProfile(profile: string, copy: NewProfile): Promise<Profile> {
    return this.json(Profile, 'POST', path`/v1/profiles/${profile}/fork`, copy);
  }
  async listSites(profile: string): Promise<SiteSummary[]> {
    return (await this.json(SiteList, 'GET', path`/v1/profiles/${profile}/sites`)).sites;
  }
  /** This and `forgetSite` act on a host and its subdomains, and return the parent domains whose cookies went too. */
  async signOutSite(profile: string, host: string): Promise<string[]> {
    return sharedDomainsOf(await this.send(path`/v1/profiles/${profile}/sites/${host}/sign-out`, { method: 'POST' }));
  }
  async forgetSite(profile: string, host: string): Promise<string[]> {
    return sharedDomainsOf(await this.send(path`/v1/profiles/${profile}/sites/${host}`, { method: 'DELETE' }));
  }
  /** Imports one batch of whole sites. `importInto` in shared/formats splits a file into batches. */
  importBatch(profile: string, batch: ImportBatch): Promise<ImportReport> {
    return this.json(ImportReport, 'POST', path`/v1/profiles/${profile}/import`, batch);
  }
  /** Every cookie and local storage entry, with its value. */
  async exportItems(profile: string): Promise<Item[]> {
    return (await this.json(ItemList, 'GET', path`/v1/profiles/${profile}/export`)).items;
  }
  async activityLog(profile: string): Promise<LogEntry[]> {
    return (await this.json(ActivityLog, 'GET', path`/v1/profiles/${profile}/log`)).entries;
  }

  async listThreads(filter: { externalId?: string } = {}): Promise<Thread[]> {
    const query = filter.externalId === undefined ? '' : `?externalId=${encodeURIComponent(filter.externalId)}`;
    return (await this.json(ThreadList, 'GET', `/v1/threads${query}`)).threads;
  }
  createThread(thread: NewThread = {}): Promise<CreatedThread> {
    return this.json(CreatedThread, 'POST', '/v1/threads', thread);
  }
  getThread(id: string): Promise<Thread> {
    return this.json(Thread, 'GET', path`/v1/threads/${id}`);
  }
  updateThread(id: string, patch: ThreadPatch): Promise<Thread> {
    return this.json(Thread, 'PATCH', path`/v1/threads/${id}`, patch);
  }
  async deleteThread(id: string, ending?: ThreadEnding): Promise<void> {
    await this.send(path`/v1/threads/${id}` + queryOf(ending), { method: 'DELETE' });
  }
  resetThread(id: string, ending?: ThreadEnding): Promise<{ orbToken: string }> {
    return this.json(OrbToken, 'POST', path`/v1/threads/${id}/reset` + queryOf(ending));
  }
  desktopLink(id: string): Promise<Link> {
    return this.json(Link, 'POST', path`/v1/threads/${id}/desktop-link`);
  }

  async listTokens(): Promise<Token[]> {
    return (await this.json(TokenList, 'GET', '/v1/tokens')).tokens;
  }
  createToken(token: NewToken = {}): Promise<CreatedToken> {
    return this.json(CreatedToken, 'POST', '/v1/tokens', token);
  }
  async revokeToken(id: string): Promise<void> {
    await this.send(path`/v1/tokens/${id}`, { method: 'DELETE' });
  }

  async listSuggestions(): Promise<Suggestion[]> {
    return (await this.json(SuggestionList, 'GET', '/v1/suggestions')).suggestions;
  }
  answerSuggestion(id: string, answer: SuggestionAnswer): Promise<Suggestion> {
    return this.json(Suggestion, 'POST', path`/v1/suggestions/${id}/answer`, answer);
  }
  async listRequests(): Promise<SignInRequest[]> {
    return (await this.json(SignInRequestList, 'GET', '/v1/requests')).requests;
  }
  async answerRequest(id: string, answer: RequestAnswer): Promise<void> {
    await this.send(path`/v1/requests/${id}/answer`, jsonRequest('POST', answer));
  }
  /** A one-time link that signs this user in to the web app. */
  signInLink(): Promise<Link> {
    return this.json(Link, 'POST', '/v1/sign-in-links');
  }

  /** Exchanges an orb's OIDC ID token for its thread's orb token. The client needs no token for this. */
  enrol(idToken: string): Promise<{ orbToken: string }> {
    return this.json(OrbToken, 'POST', '/v1/enrol', { idToken });
  }

  /** Needs the admin token. */
  createUser(name: string): Promise<CreatedUser> {
    return this.json(CreatedUser, 'POST', '/v1/users', { name });
  }

  // The methods below need an orb token.

  assignment(): Promise<Assignment> {
    return this.json(Assignment, 'GET', '/v1/orb');
  }
  async listOrbSites(): Promise<SiteSummary[]> {
    return (await this.json(SiteList, 'GET', '/v1/orb/sites')).sites;
  }
  chooseProfile(choice: OrbChoice): Promise<Assignment> {
    return this.json(Assignment, 'PUT', '/v1/orb/profile', choice);
  }
  /** Deletes the orb's own thread, if it is temporary or an enrol token made it. */
  async leave(): Promise<void> {
    await this.send('/v1/orb', { method: 'DELETE' });
  }
  async setOrbTitle(title: OrbTitle): Promise<void> {
    await this.send('/v1/orb/title', jsonRequest('PUT', title));
  }
  askToSignIn(request: NewSignInRequest): Promise<AskedSignIn> {
    return this.json(AskedSignIn, 'POST', '/v1/orb/requests', request);
  }
  /** Returns when the request has ended, or after some seconds with it still open. */
  awaitSignIn(id: string): Promise<AskedSignIn> {
    return this.json(AskedSignIn, 'GET', path`/v1/orb/requests/${id}?wait=true`);
  }
  suggestProfile(name: string): Promise<Suggestion> {
    return this.json(Suggestion, 'POST', '/v1/orb/suggestions', { name });
  }
  /** Returns when the owner has answered, or after some seconds with the suggestion still pending. */
  awaitSuggestion(id: string): Promise<Suggestion> {
    return this.json(Suggestion, 'GET', path`/v1/orb/suggestions/${id}?wait=true`);
  }
}
