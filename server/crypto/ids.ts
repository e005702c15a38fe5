import { createHash, randomBytes } from 'node:crypto';
import { TOKEN_PREFIX, type TokenKind } from '../../shared/protocol/token-kinds.ts';
import { randomHex } from './random.ts';

export function randomName(): string {
  return randomHex(8);
}

/** A profile name cannot contain an underscore, so an ID is never mistaken for a name. */
export function newId(prefix: 'usr' | 'prf' | 'thr' | 'tok' | 'sug' | 'req' | 'msg'): string {
  return `${prefix}_${randomHex(10)}`;
}

export function newSecret(kind: TokenKind): string {
  return TOKEN_PREFIX[kind] + randomBytes(32).toString('base64url');
}

/** A token has 256 random bits, so a fast hash is enough. */
export function hashSecret(secret: string): string {
  return createHash('sha256').update(secret).digest('base64url');
}
