import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { TOKEN_PREFIX, type TokenKind } from '../../shared/protocol/token-kinds.ts';

/** 64 random bits. UUIDs come from a pool, which makes them the cheapest source; the fixed digits are left out. */
export function randomName(): string {
  const uuid = randomUUID();
  return uuid.slice(0, 8) + uuid.slice(-8);
}

/** The underscore keeps an ID apart from every profile name. */
export function newId(prefix: 'usr' | 'prf' | 'thr' | 'tok' | 'sug'): string {
  return `${prefix}_${randomBytes(10).toString('hex')}`;
}

export function newSecret(kind: TokenKind): string {
  return TOKEN_PREFIX[kind] + randomBytes(32).toString('base64url');
}

/** A token has 256 random bits, so a fast hash is enough. */
export function hashSecret(secret: string): string {
  return createHash('sha256').update(secret).digest('base64url');
}
