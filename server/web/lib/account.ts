import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Profile, Settings, SignInRequest, Suggestion, Thread } from '../../../shared/client/index.ts';
import { api } from './api.ts';

/** The user's data that nearly every page needs. */
export interface Account {
  userName: string;
  settings: Settings;
  profiles: Profile[];
  threads: Thread[];
  suggestions: Suggestion[];
  requests: SignInRequest[];
}

export async function fetchAccount(): Promise<Account> {
  const [me, profiles, threads, suggestions, requests] = await Promise.all([
    api.me(),
    api.listProfiles(),
    api.listThreads(),
    api.listSuggestions(),
    api.listRequests(),
  ]);
  if (me.kind !== 'user') throw new Error('These pages are for users; sign in with a link.');
  return { userName: me.user.name, settings: me.settings, profiles, threads, suggestions, requests };
}

export const AccountContext = createContext<Account | null>(null);

export function useAccount(): Account {
  const account = useContext(AccountContext);
  if (!account) throw new Error('A page was shown before the account was loaded.');
  return account;
}
