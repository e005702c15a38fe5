import { Observable } from '../lib/observable.ts';

/** Orb tokens by thread ID. The server shows each once, and this page keeps it only in memory. */
export const orbTokens = new Observable<Record<string, string>>({});

export function rememberOrbToken(threadId: string, token: string): void {
  orbTokens.set({ ...orbTokens.value, [threadId]: token });
}
