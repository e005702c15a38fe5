export interface HeldProfile {
  profileId: string;
  /** Present while the orb may still upload its last changes to this profile, which the thread has left (X1). */
  handIn?: FinalUpload;
}

export interface FinalUpload {
  /** The deadline, which is set when the orb is told of the switch. */
  until?: number;
  /** The thread had `renew` when it left the profile (P8). */
  renewalsOnly?: true;
}

export interface ThreadState {
  /** The profile that was chosen for the thread. */
  profileId: string | null;
  /** The profile that the orb is told to run. Null while the thread is archived or the user has Profiles off. */
  assignedId: string | null;
  generation: number;
  /** The write access that the owner or an enrol token set. */
  readOnly: boolean;
  renew: boolean;
  /** The write access that the orb set for itself, and can change back. */
  orbReadOnly: boolean;
  orbRenew: boolean;
  multiplayer: boolean;
  /** `shared`: the thread has been multiplayer. `inherited`: a guest may have the enrol token that created it (G5). */
  exposure: 'none' | 'shared' | 'inherited';
  archived: boolean;
  /** The profiles whose data may be on the orb's disk (G2). */
  mayHold: HeldProfile[];
}
