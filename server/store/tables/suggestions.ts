import type { Db, SuggestionRow } from '../schema/schema.ts';

export class SuggestionTable {
  constructor(private readonly db: Db) {}

  /** Oldest first. */
  where(match: { ownerId: string } & Partial<SuggestionRow>): Promise<SuggestionRow[]> {
    const query = this.db.selectFrom('suggestions').selectAll();
    return query
      .where((row) => row.and(match))
      .orderBy('createdAt')
      .execute();
  }

  /** A thread has at most one suggestion. */
  async replace(suggestion: SuggestionRow): Promise<void> {
    await this.db.deleteFrom('suggestions').where('threadId', '=', suggestion.threadId).execute();
    await this.db.insertInto('suggestions').values(suggestion).execute();
  }
}
