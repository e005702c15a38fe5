import type { Write } from '../replica/evidence/burst.ts';
import type { Response } from './responses.ts';

/** A write as Chrome reported it, with what is known of its cause. */
export interface ObservedWrite extends Write {
  /** The response that set this cookie. */
  response?: Response;
  hasDetails?: true;
  /** When it was heard of. */
  at: number;
  /** The cookie was deleted outright, which neither a script nor a Set-Cookie header does. */
  isExplicit?: boolean;
  /** This removal is part of a tool's clearing of everything (M16). */
  isCleared?: true;
  /** The page has stored this credential again (M15). */
  isTakenBack?: true;
}
