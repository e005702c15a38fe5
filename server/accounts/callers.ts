import { ServiceError } from '../../shared/protocol/errors.ts';
import type { TokenRow } from '../store/schema/schema.ts';
import type { Tables } from '../store/store.ts';

interface UserToken {
  tokenId: string;
  userId: string;
}

export type UserCaller = UserToken & { kind: 'user' };
export type EnrolCaller = UserToken & { kind: 'enrol' };
export type OrbCaller = UserToken & { kind: 'orb'; threadId: string };
export type DesktopCaller = UserToken & { kind: 'desktop'; threadId: string; generation: number };
export type Caller = UserCaller | EnrolCaller | OrbCaller | DesktopCaller | { kind: 'admin'; tokenId: string };

export function unknownToken(): ServiceError {
  return new ServiceError(
    'unauthorized',
    'The server does not know this token; check the token and the server address.',
  );
}

/** Returns the token, or throws if it is unknown, revoked or expired. */
export function requireValidToken(token: TokenRow | undefined): TokenRow {
  if (!token) throw unknownToken();
  if (token.revoked)
    throw new ServiceError('token_revoked', 'This token has been revoked; ask its owner for a new one.');
  if (token.expiresAt !== null && token.expiresAt <= Date.now()) {
    throw new ServiceError('unauthorized', 'This token has expired; ask its owner for a new one.');
  }
  return token;
}

/**
 * Finds the caller for a token. A session token is accepted only in a cookie, and other tokens only in a header. A
 * sign-in link is never accepted here.
 */
export async function authenticate({ tokens }: Tables, secret: string, from: 'header' | 'cookie'): Promise<Caller> {
  const { id: tokenId, kind, userId, threadId, generation } = requireValidToken(await tokens.bySecret(secret));
  if ((kind === 'session') !== (from === 'cookie')) throw unknownToken();
  if (kind === 'admin') return { kind, tokenId };
  if (!userId) throw unknownToken();
  if (kind === 'user' || kind === 'session') return { kind: 'user', tokenId, userId };
  if (kind === 'enrol') return { kind, tokenId, userId };
  if (kind === 'orb' && threadId) return { kind, tokenId, userId, threadId };
  if (kind === 'desktop' && threadId && generation !== null) return { kind, tokenId, userId, threadId, generation };
  throw unknownToken();
}
