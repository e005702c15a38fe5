/** The state of one unit in this orb. A unit is a site's data, a site's permissions, a password or a bookmark. */
export type UnitState =
  // The next save sends any change.
  | { tag: 'tracked' }
  | { tag: 'replaced'; wasDamaged: boolean }
  // The last save left a change unsaved, and the next save tries again.
  | { tag: 'too_large' }
  | { tag: 'corrupt' }
  | { tag: 'save_failed'; cause: string }
  // Chrome's copy is outdated or incomplete, so it is not saved until it has been restored.
  | { tag: 'lost' }
  | { tag: 'evicted' }
  | { tag: 'held_back'; writer: string }
  | { tag: 'needs_restore' }
  | { tag: 'restoring' }
  | { tag: 'restore_failed'; cause: string };

export const TRACKED: UnitState = { tag: 'tracked' };

/** How a state is stored and shown to the user. A tracked unit has no problem. */
export interface Problem {
  reason: 'lost' | 'replaced' | 'held_back' | 'too_large' | 'save_failed' | 'restore_failed' | 'evicted';
  detail?: string;
}

/** The ledger file tells these states apart only by `detail`, so these texts are part of its format. */
const FIXED_PROBLEMS = {
  corrupt: { reason: 'save_failed', detail: 'one of its stores is damaged' },
  needs_restore: { reason: 'restore_failed', detail: 'its files here are damaged or gone' },
  restoring: { reason: 'restore_failed', detail: 'the restore was interrupted' },
} satisfies Record<string, Problem>;

export function toProblem(state: UnitState): Problem | undefined {
  switch (state.tag) {
    case 'tracked':
      return undefined;
    case 'corrupt':
    case 'needs_restore':
    case 'restoring':
      return FIXED_PROBLEMS[state.tag];
    case 'replaced':
      return { reason: state.tag, detail: state.wasDamaged ? 'damaged' : undefined };
    case 'held_back':
      return { reason: state.tag, detail: state.writer };
    case 'save_failed':
    case 'restore_failed':
      return { reason: state.tag, detail: state.cause };
    default:
      return { reason: state.tag };
  }
}

export function fromProblem(problem: Problem | undefined): UnitState {
  if (!problem) return TRACKED;
  const { reason, detail = '' } = problem;
  for (const tag of ['corrupt', 'needs_restore', 'restoring'] as const)
    if (FIXED_PROBLEMS[tag].reason === reason && FIXED_PROBLEMS[tag].detail === detail) return { tag };
  if (reason === 'replaced') return { tag: reason, wasDamaged: detail !== '' };
  if (reason === 'held_back') return { tag: reason, writer: detail };
  return reason === 'save_failed' || reason === 'restore_failed' ? { tag: reason, cause: detail } : { tag: reason };
}

export const isUnsaved = ({ tag }: UnitState) => tag === 'too_large' || tag === 'corrupt' || tag === 'save_failed';

/** Whether the unit's files are not what its last restore or save left there. */
export const isIncomplete = ({ tag }: UnitState) =>
  tag === 'needs_restore' || tag === 'restoring' || tag === 'restore_failed';

export const isBlockedUntilRestore = (state: UnitState) =>
  state.tag === 'lost' || state.tag === 'evicted' || state.tag === 'held_back' || isIncomplete(state);
