import { existsSync, mkdirSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import type { Home } from '../config/home.ts';
import { describeError, Failure, unlessGone } from '../util/failure.ts';
import type { Uplink } from './link/uplink.ts';
import { LocalProfile, type LocalProfileContext } from './local-profile.ts';
import type { ProfileMessage } from './replica/sync-client.ts';

/** The profile on this orb's disk, and the next one, which is fetched into memory while the previous one is uploaded and deleted. */
export class LocalProfiles {
  current?: LocalProfile;
  incoming?: LocalProfile;
  private readonly discarded = new WeakSet<LocalProfile>();

  constructor(
    private readonly home: Home,
    private readonly uplink: Uplink,
    private readonly context: LocalProfileContext,
  ) {
    this.current = LocalProfile.load(home.replica, uplink.assignment.neverSync, context);
  }

  /** The assigned profile is on disk. Also true when none is assigned and the orb has none. */
  get hasAssigned(): boolean {
    return this.current?.profile.id === this.uplink.assignment.profile?.id;
  }

  /** Whether the changes and saves of the current profile are still to go to the server. */
  get mayUpload(): boolean {
    const { profile, handIn } = this.uplink.assignment;
    return (
      !!this.current && !this.discarded.has(this.current) && [profile?.id, ...handIn].includes(this.current.profile.id)
    );
  }

  /** Part of an earlier profile is still on the disk. */
  get hasTrash(): boolean {
    return existsSync(this.home.trash);
  }

  /** The folder has no readable replica: the download never finished, or the record of it was lost. */
  get hasIncompleteProfile(): boolean {
    return !this.current && existsSync(this.home.replica);
  }

  get currentId(): string | undefined {
    return this.current?.profile.id;
  }

  get incomingId(): string | undefined {
    return this.incoming?.profile.id;
  }

  get isIncomingComplete(): boolean {
    return !!this.incoming?.replica.server.isSynced;
  }

  /** The current profile, if there is one, has all of the server's changes. */
  get isUpToDate(): boolean {
    return this.current?.replica.server.isSynced ?? true;
  }

  /** How many changes to the current profile the server has not acknowledged. */
  get pending(): number {
    return this.current?.replica.server.pending ?? 0;
  }

  get isDiscarded(): boolean {
    return !!this.current && this.discarded.has(this.current);
  }

  /** Returns a test of whether the changes that are pending now have been acknowledged. */
  watchPending(): () => boolean {
    return this.current?.replica.server.watchPending() ?? (() => true);
  }

  /** Call whenever the assignment or the current profile has changed. */
  applyAssignment(): void {
    const { assignment, state } = this.uplink;
    const { profile, readOnly, renew, neverSync } = assignment;
    if (this.incoming?.profile.id !== profile?.id) this.incoming = undefined;
    if (profile && !this.hasAssigned)
      this.incoming ??= new LocalProfile({ ...profile, readOnly, renew }, neverSync, this.context);
    if (state.is === 'up') for (const localProfile of this.both) localProfile.follow(assignment);
  }

  receive(message: ProfileMessage): void {
    this.both.find(({ profile }) => profile.id === message.profileId)?.receive(message);
  }

  disconnect(): void {
    for (const localProfile of this.both) localProfile.disconnect();
  }

  /** Stops saving the current profile and waiting for its queue, which live sync may still send. Returns the undo. */
  discard(): () => void {
    const { current } = this;
    if (current) this.discarded.add(current);
    return () => current && this.discarded.delete(current);
  }

  /** Makes the incoming profile the current one, if all of it has arrived. */
  storeIncoming(): void {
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
    for (const localProfile of this.both) localProfile.close();
  }

  private get both(): LocalProfile[] {
    return [this.current, this.incoming].filter((localProfile) => localProfile !== undefined);
  }
}
