import * as z from 'zod';
import { readJsonFile, writeJsonFile } from '../../agent/util/json-file.ts';

const OrbInfo = z.object({
  /** The orb's CDP port, as an offset from the first port. */
  portOffset: z.int().min(0).optional(),
  /** A new orb token that the agent has not stored yet. */
  orbToken: z.string().optional(),
  /** The thread's token was given to an orb elsewhere, which resetting the thread would wipe. */
  isElsewhere: z.boolean().optional(),
});
type OrbInfo = z.infer<typeof OrbInfo>;

/** What `npm start` remembers of each thread's orb from one run to the next. */
export class OrbList {
  private readonly entries: Map<string, OrbInfo>;

  constructor(private readonly path: string) {
    this.entries = new Map(Object.entries(readJsonFile(path, z.record(z.string(), OrbInfo)) ?? {}));
  }

  get threadIds(): string[] {
    return [...this.entries.keys()];
  }

  get(threadId: string): OrbInfo {
    return this.entries.get(threadId) ?? {};
  }

  hasPortOffset(offset: number): boolean {
    return [...this.entries.values()].some(({ portOffset }) => portOffset === offset);
  }

  update(threadId: string, fields: OrbInfo): void {
    this.entries.set(threadId, { ...this.get(threadId), ...fields });
    this.store();
  }

  delete(threadId: string): void {
    if (this.entries.delete(threadId)) this.store();
  }

  private store(): void {
    writeJsonFile(this.path, Object.fromEntries(this.entries));
  }
}
