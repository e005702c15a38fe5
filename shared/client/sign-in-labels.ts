import type { SignInState } from '../model/sign-in-state.ts';

export const STATE_LABELS: Record<SignInState, string> = {
  signed_in: 'signed in',
  unknown: 'not yet seen working',
  tab_only: 'signed in, but in one tab only',
  expired: 'expired',
  signed_out: 'not signed in',
};

export const TAB_ONLY_NOTE =
  'Such a site keeps its sign-in in sessionStorage, which no other tab or orb has. Look for a "Remember me" option when you log in.';
