import { existsSync, mkdirSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import type { Home } from '../config/home.ts';
import { describeError, Failure, unlessGone } from '../util/failure.ts';
import type { Uplink } from './link/uplink.ts';
import { Holding, type HoldingContext } from './local-profile.ts';
import type { ProfileMessage } from './replica/conversation.ts';

/** The profile on this orb's disk, and the next one, which is fetched into memory while the last one leaves. */
export class Holdings {
  current?: Holding;
  incoming?: Holding;
  private readonly discarded = new WeakSet<Holding>();

  constructor(
    private readonly home: Home,
    private readonly uplink: Uplink,
    private readonly context: HoldingContext,
  ) {
    this.current = Holding.load(home.replica, uplink.assignment.neverSync, context);
  }

  /** Also true when the thread wants no profile and the orb has none. */
  get holdsWanted(): boolean {
    return this.current?.profile.id === this.uplink.assignment.profile?.id;
  }

  /** Whether the changes and saves of the current profile are still to go to the server. */
  get mayHandIn(): boolean {
    const { profile, handIn } = this.uplink.assignment;
    return (
      !!this.current && !this.discarded.has(this.current) && [profile?.id, ...handIn].includes(this.current.profile.id)
    );
  }

  /** Part of an earlier profile is still on the disk. */
  get hasTrash(): boolean {
    return existsSync(this.home.trash);
  }

  /** The current profile has changes that the server lacks, and nobody has chosen to give them up. */
  get hasUnsentChanges(): boolean {
    return !!this.current && !this.discarded.has(this.current) && this.current.replica.server.pending > 0;
  }

  /** Call whenever the assignment or the current profile has changed. */
  follow(): void {
    const { assignment, state } = this.uplink;
    const { profile, readOnly, renew, neverSync } = assignment;
    if (this.incoming?.profile.id !== profile?.id) this.incoming = undefined;
    if (profile && !this.holdsWanted)
      this.incoming ??= new Holding({ ...profile, readOnly, renew }, neverSync, this.context);
    if (state.is === 'up') for (const holding of this.both) holding.follow(assignment);
  }

  receive(message: ProfileMessage): void {
    this.both.find(({ profile }) => profile.id === message.profileId)?.receive(message);
  }

  disconnect(): void {
    for (const holding of this.both) holding.disconnect();
  }

  /** Nothing more of the current profile is handed in. Returns a way to take that back. */
  discard(): () => void {
    const { current } = this;
    if (current) this.discarded.add(current);
    return () => current && this.discarded.delete(current);
  }

  /** Makes the incoming profile the current one, if all of it has arrived. */
  takeIncoming(): void {
    if (!this.incoming?.replica.server.isSynced) return;
    mkdirSync(this.home.profile, { recursive: true });
    // One that cannot be stored is fetched anew at the next try.
    const { incoming } = this;
    this.incoming = undefined;
    incoming.storeAt(this.home.replica);
    this.current = incoming;
  }

  /** Chrome must have ended. */
  async wipe(): Promise<void> {
    await this.emptyTrash();
    await rename(this.home.profile, this.home.trash).catch(unlessGone);
    this.current?.close();
    this.current = undefined;
    await this.emptyTrash();
  }

  async emptyTrash(): Promise<void> {
    await rm(this.home.trash, { recursive: true, force: true }).catch((error) => {
      throw new Failure(
        `The files of an earlier profile cannot be removed (${describeError(error).code}); remove ${this.home.trash} yourself.`,
      );
    });
  }

  close(): void {
    for (const holding of this.both) holding.close();
  }

  private get both(): Holding[] {
    return [this.current, this.incoming].filter((holding) => holding !== undefined);
  }
}
