import { type Change, type Operation, observedValue } from '../../../../shared/model/change.ts';
import { isCredential } from '../../../../shared/model/credential.ts';
import { type Item, keyOf } from '../../../../shared/model/item.ts';
import { WHOLE_SITE } from '../../../../shared/model/scope.ts';
import type { StoredItem } from '../../../../shared/model/site-state.ts';
import type { Edit } from '../evidence/burst.ts';
import type { Interpretation } from './interpret.ts';
import type { BaseState } from './key-states.ts';

/** A change that has no ID or site yet. */
export type NewChange = Omit<Change, 'id' | 'site'>;

const operationOf = ({ key, old, item }: Edit): Operation => ({ key, old: old && observedValue(old), item });

function beforeOf(held: Iterable<[string, Item]>, provenance?: BaseState['provenance']): Change['before'] {
  return [...held].map(([key, item]) => [key, observedValue(item, provenance?.get(key))]);
}

/**
 * Turns a burst into changes for the server: a write, or a sign-out and then a write. The caller sets their epochs. A
 * sign-out also deletes the credentials for which `alsoRemoves` is true.
 */
export function buildChanges(
  edits: Edit[],
  meaning: Interpretation,
  { held, provenance }: BaseState,
  alsoRemoves: (key: string) => boolean,
): Omit<NewChange, 'epoch'>[] {
  const { ending, undone, visitors = [] } = meaning;
  const sent = edits.filter((edit) => !undone.includes(edit));
  const write = (edits: Edit[], known: Iterable<[string, Item]>) => ({
    kind: 'write' as const,
    ...purposeOf(meaning),
    before: beforeOf(known, provenance),
    operations: edits.map((edit): Operation => {
      const role = edit.isCarried ? 'carried' : visitors.some(({ key }) => key === edit.key) ? 'visitor' : undefined;
      return { ...operationOf(edit), role };
    }),
  });
  if (!ending) return [write(sent, held)];

  const ended = new Set(ending.edits.map(({ key }) => key));
  const known = [...held].filter(([key]) => ended.has(key) || !alsoRemoves(key));
  const removals = ending.edits.map((edit) => (isCredential(edit.item) ? { ...edit, item: null } : edit));
  const writes = sent.flatMap((edit) => {
    if (!ended.has(edit.key)) return [edit];
    return isCredential(edit.item) ? [{ ...edit, old: null }] : [];
  });
  return [
    {
      kind: ending.kind,
      action: ending.isLogout && 'logout',
      before: beforeOf(known, provenance),
      operations: removals.map(operationOf),
    },
    write(
      writes,
      known.filter(([key]) => !ended.has(key)),
    ),
  ];
}

function purposeOf({ login, renewal, isLearnedRenewal, learned = [] }: Interpretation): Partial<NewChange> {
  if (login) return { action: 'login', scope: login };
  return {
    ...((renewal || isLearnedRenewal) && { action: 'renewal' }),
    ...(renewal && (renewal.leaseId ? { leaseId: renewal.leaseId } : { uncoordinated: true })),
    ...(learned.length > 0 && { learned }),
  };
}

interface SignIn {
  epoch: number;
  items: StoredItem[];
}

/** M7: tells a server that was restored from a backup of the sign-outs since, and of the sign-in that followed them. */
export function buildReplay(known: SignIn, restored: SignIn): NewChange[] {
  const credentialsOf = ({ items }: SignIn) => items.filter(({ item }) => isCredential(item));
  const survivors = new Set(
    credentialsOf(known).flatMap(({ item, born }) => (born <= restored.epoch ? [keyOf(item)] : [])),
  );
  const held = credentialsOf(restored).map(({ item }): [string, Item] => [keyOf(item), item]);
  const since = credentialsOf(known).filter(({ born }) => born > restored.epoch);
  return [
    {
      kind: 'sign-out',
      epoch: known.epoch - 1,
      scope: [WHOLE_SITE],
      before: beforeOf(held),
      operations: held.flatMap(([key, old]) => (survivors.has(key) ? [] : [operationOf({ key, old, item: null })])),
    },
    {
      kind: 'write',
      epoch: known.epoch,
      action: since.some(({ login }) => login) ? 'login' : undefined,
      before: beforeOf(held.filter(([key]) => survivors.has(key))),
      operations: since.map(({ item }) => operationOf({ key: keyOf(item), old: null, item })),
    },
  ];
}
