import type { TokenKind } from '../../../shared/protocol/token-kinds.ts';
import { hashSecret, newId, newSecret } from '../../crypto/ids.ts';
import type { Db, TokenRow } from '../schema/schema.ts';

type TokenFields = Partial<
  Pick<TokenRow, 'userId' | 'threadId' | 'generation' | 'profileId' | 'readOnly' | 'renew' | 'label' | 'expiresAt'>
>;

export class TokenTable {
  constructor(private readonly db: Db) {}

  /** Creates a token. Only its hash is stored, so the secret is available only here. */
  async issue(kind: TokenKind, fields: TokenFields): Promise<{ token: TokenRow; secret: string }> {
    const secret = newSecret(kind);
    const token: TokenRow = {
      id: newId('tok'),
      hash: hashSecret(secret),
      kind,
      userId: fields.userId ?? null,
      threadId: fields.threadId ?? null,
      generation: fields.generation ?? null,
      profileId: fields.profileId ?? null,
      readOnly: fields.readOnly ?? false,
      renew: fields.renew ?? false,
      exposed: false,
      label: fields.label ?? null,
      revoked: false,
      createdAt: Date.now(),
      expiresAt: fields.expiresAt ?? null,
    };
    await this.db.insertInto('tokens').values(token).execute();
    return { token, secret };
  }

  bySecret(secret: string): Promise<TokenRow | undefined> {
    return this.all.where('hash', '=', hashSecret(secret)).executeTakeFirst();
  }

  byId(id: string): Promise<TokenRow | undefined> {
    return this.all.where('id', '=', id).executeTakeFirst();
  }

  /** Returns the enrol token that represents the ID tokens of one host's thread. Its secret is never given out. */
  async enrolTokenFor(userId: string, externalId: string): Promise<TokenRow> {
    const fields = { userId, threadId: `outside ${externalId}` };
    const found = await this.all.where((row) => row.and({ ...fields, kind: 'enrol' })).executeTakeFirst();
    return found ?? (await this.issue('enrol', { ...fields, label: `ID tokens of ${externalId}` })).token;
  }

  unrevoked(userId: string, kinds: readonly TokenKind[]): Promise<TokenRow[]> {
    const query = this.all.where('userId', '=', userId).where('kind', 'in', kinds).where('revoked', '=', false);
    return query.orderBy('createdAt', 'desc').execute();
  }

  /** Returns false if no unrevoked token matched. */
  async revoke(match: { id: string } | { userId: string } | { kind: 'admin' }): Promise<boolean> {
    const query = this.db.updateTable('tokens').set({ revoked: true });
    const result = await query.where((row) => row.and({ ...match, revoked: false })).executeTakeFirst();
    return result.numUpdatedRows > 0;
  }

  async markExposed(id: string): Promise<void> {
    await this.db.updateTable('tokens').set({ exposed: true }).where('id', '=', id).execute();
  }

  async deleteExpiredLinks(now: number): Promise<void> {
    const kinds = ['link', 'session', 'desktop'] as const;
    await this.db.deleteFrom('tokens').where('kind', 'in', kinds).where('expiresAt', '<', now).execute();
  }

  private get all() {
    return this.db.selectFrom('tokens').selectAll();
  }
}
