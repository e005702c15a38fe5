import { changeWriteAccess, WRITABLE } from '../../shared/model/write-access.ts';
import { type CreatedToken, type NewToken, Token } from '../../shared/protocol/accounts.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import type { TokenRow } from '../store/schema/schema.ts';
import type { Store } from '../store/store.ts';
import { findProfile } from './profile-access.ts';
import { findThread } from './threads.ts';

const LINK_MS = 15 * 60_000;
const DESKTOP_LINK_MS = 30 * 60_000;
export const SESSION_MS = 30 * 86_400_000;

/** A secret that goes in a URL's fragment, which proxies never see. */
interface LinkSecret {
  secret: string;
  expiresAt: number;
}

function view({ id, kind, label, profileId, readOnly, renew, createdAt, expiresAt }: TokenRow): Token {
  const times = {
    createdAt: new Date(createdAt).toISOString(),
    expiresAt: expiresAt === null ? null : new Date(expiresAt).toISOString(),
  };
  return { id, kind: Token.shape.kind.parse(kind), label, profileId, readOnly, renew, ...times };
}

const usedLink = () =>
  new ServiceError(
    'unauthorized',
    'This sign-in link has expired or was already used; get a new one with `amp-profile-server user link <name>`.',
  );

export class Tokens {
  constructor(private readonly store: Store) {}

  create(userId: string, { kind = 'enrol', label, ...wanted }: NewToken): Promise<CreatedToken> {
    const writeAccess = changeWriteAccess(WRITABLE, wanted);
    if (kind === 'user' && (wanted.profile || writeAccess.readOnly)) {
      throw new ServiceError(
        'bad_request',
        'A user token cannot be limited to a profile or to reading; make an enrol token.',
      );
    }
    return this.store.withUserLock(userId, async (tables) => {
      const profile = wanted.profile ? await findProfile(tables, userId, wanted.profile) : undefined;
      const expiresAt = wanted.expiresInSeconds && Date.now() + wanted.expiresInSeconds * 1000;
      const { token, secret } = await tables.tokens.issue(kind, {
        userId,
        label,
        ...writeAccess,
        profileId: profile?.id,
        expiresAt,
      });
      return { ...view(token), token: secret };
    });
  }

  async list(userId: string): Promise<Token[]> {
    return (await this.store.tables.tokens.unrevoked(userId, Token.shape.kind.options)).map(view);
  }

  /** Revoking an enrol token also revokes the orb tokens of the threads that it created (X6). */
  revoke(userId: string, id: string): Promise<void> {
    return this.store.withUserLock(userId, async ({ tokens, threads }) => {
      const token = await tokens.byId(id);
      if (token?.userId !== userId || token.kind === 'orb' || !(await tokens.revoke({ id }))) {
        throw new ServiceError('not_found', 'There is no such token; see `amp-profile token list` for the IDs.');
      }
      for (const thread of await threads.where({ enrolTokenId: id })) {
        await tokens.revoke({ id: thread.orbTokenId });
        await threads.save(thread);
      }
    });
  }

  /** Only one admin token is valid at a time, so creating a new one revokes a leaked one. */
  replaceAdminToken(): Promise<string> {
    return this.store.withOperatorLock(async ({ tokens }) => {
      await tokens.revoke({ kind: 'admin' });
      return (await tokens.issue('admin', {})).secret;
    });
  }

  async signInLink(userId: string): Promise<LinkSecret> {
    const expiresAt = Date.now() + LINK_MS;
    return { expiresAt, secret: (await this.store.tables.tokens.issue('link', { userId, expiresAt })).secret };
  }

  /** Consumes a sign-in link, and returns the token of a new browser session (X7). */
  async signIn(linkSecret: string): Promise<string> {
    const link = await this.store.tables.tokens.bySecret(linkSecret);
    if (link?.kind !== 'link' || !link.userId || link.revoked || (link.expiresAt ?? 0) <= Date.now()) throw usedLink();
    return this.store.withUserLock(link.userId, async ({ tokens }) => {
      if (!(await tokens.revoke({ id: link.id }))) throw usedLink();
      return (await tokens.issue('session', { userId: link.userId, expiresAt: Date.now() + SESSION_MS })).secret;
    });
  }

  async desktopLink(userId: string, threadId: string): Promise<LinkSecret> {
    const { generation } = await findThread(this.store.tables, userId, threadId);
    const expiresAt = Date.now() + DESKTOP_LINK_MS;
    const { secret } = await this.store.tables.tokens.issue('desktop', { userId, threadId, generation, expiresAt });
    return { secret, expiresAt };
  }
}
