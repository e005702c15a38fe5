export interface HeldProfile {
  profileId: string;
  /** The orb may still hand in changes (X1). */
  handIn?: FinalUpload;
}

export interface FinalUpload {
  /** Set once the orb has learnt of it. */
  until?: number;
  /** The thread had `renew` when it left the profile (P8). */
  renewalsOnly?: true;
}

export interface ThreadState {
  /** What was chosen. */
  profileId: string | null;
  /** What the orb is told to run: nothing while the thread is archived or the user has Profiles off. */
  assignedId: string | null;
  generation: number;
  /** Set by the owner or an enrol token. */
  readOnly: boolean;
  renew: boolean;
  /** Set by the orb, which may lift them again. */
  orbReadOnly: boolean;
  orbRenew: boolean;
  multiplayer: boolean;
  /** `shared`: it was multiplayer. `inherited`: it was made with an enrol token that a guest may have (G5). */
  exposure: 'none' | 'shared' | 'inherited';
  archived: boolean;
  /** What may be on the orb's disk (G2). */
  mayHold: HeldProfile[];
}
