import type { RequestState } from '../../../shared/protocol/requests.ts';
import type { Db, RequestRow } from '../schema/schema.ts';
import type { Keyring } from './keyring.ts';

/** The fields that name a site, which are encrypted with the profile's key. */
interface Sealed {
  url: string;
  host: string;
  reason: string;
  /** The threads that have asked, each with its tab. */
  askers: { threadId: string; tabId?: string }[];
}

export type RequestRecord = Omit<RequestRow, 'sealed' | 'hostHash'> & Sealed;

/** A request lapses, and its row is deleted, after this long. */
export const REQUEST_MS = 86_400_000;

type Match = Partial<Pick<RequestRow, 'id' | 'ownerId' | 'profileId' | 'hostHash'>> & { state?: RequestState };

export class RequestTable {
  constructor(
    private readonly db: Db,
    private readonly keyring: Keyring,
  ) {}

  /** Oldest first, without those that have lapsed. */
  async where(match: Match): Promise<RequestRecord[]> {
    const rows = await this.recent(REQUEST_MS)
      .selectAll()
      .where((row) => row.and(match))
      .orderBy('createdAt')
      .execute();
    const records: RequestRecord[] = [];
    for (const { sealed, hostHash: _, ...row } of rows)
      records.push({ ...row, ...(await this.keyring.of(row.profileId)).openJson<Sealed>(sealed, `request ${row.id}`) });
    return records;
  }

  async latestFor(profileId: string, host: string): Promise<RequestRecord | undefined> {
    return (await this.where({ profileId, hostHash: (await this.keyring.of(profileId)).lookupHash(host) })).at(-1);
  }

  /** How many requests were made within this time. */
  async count(match: Partial<RequestRow> & { ownerId: string }, withinMs = REQUEST_MS): Promise<number> {
    const query = this.recent(withinMs).where((row) => row.and(match));
    return Number((await query.select(({ fn }) => fn.countAll().as('count')).executeTakeFirstOrThrow()).count);
  }

  async save({ url, host, reason, askers, ...plain }: RequestRecord): Promise<void> {
    const key = await this.keyring.of(plain.profileId);
    const sealed = key.sealJson({ url, host, reason, askers } satisfies Sealed, `request ${plain.id}`);
    const row = { ...plain, hostHash: key.lookupHash(host), sealed };
    await this.db
      .insertInto('requests')
      .values(row)
      .onConflict((conflict) => conflict.column('id').doUpdateSet(row))
      .execute();
  }

  async deleteOfHosts(profileId: string, isRemoved: (host: string) => boolean): Promise<void> {
    for (const { id, host } of await this.where({ profileId }))
      if (isRemoved(host)) await this.db.deleteFrom('requests').where('id', '=', id).execute();
  }

  async deleteLapsed(): Promise<void> {
    await this.db
      .deleteFrom('requests')
      .where('createdAt', '<=', Date.now() - REQUEST_MS)
      .execute();
  }

  private recent(withinMs: number) {
    return this.db.selectFrom('requests').where('createdAt', '>', Date.now() - withinMs);
  }
}
