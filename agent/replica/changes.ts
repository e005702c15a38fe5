import { type Change, type Operation, seen } from '../../shared/merge/change.ts';
import type { Held } from '../../shared/merge/site-state.ts';
import { isCredential } from '../../shared/model/credential.ts';
import { type Item, keyOf } from '../../shared/model/item.ts';
import type { Edit, Reading } from './interpret.ts';

/** A change that has no ID or site yet. */
export type Draft = Omit<Change, 'id' | 'site'>;

const operationOf = ({ key, old, item }: Edit): Operation => ({ key, old: old && seen(old), item });

function beforeOf(held: Iterable<[string, Item]>): Change['before'] {
  return [...held].map(([key, item]) => [key, seen(item)]);
}

/**
 * A burst as the server is told of it: a write, or a sign-out and then a write. The write's epoch is left to the
 * caller, who knows whether the sign-out counted. A sign-out also deletes the credentials that `disowns` names.
 */
export function draftChanges(
  edits: Edit[],
  { ending, undone, action }: Reading,
  held: ReadonlyMap<string, Item>,
  disowns: (key: string) => boolean,
): Omit<Draft, 'epoch'>[] {
  const sent = edits.filter((edit) => !undone.includes(edit));
  if (!ending) return [{ kind: 'write', action, before: beforeOf(held), operations: sent.map(operationOf) }];

  const ended = new Set(ending.edits.map(({ key }) => key));
  const known = [...held].filter(([key]) => ended.has(key) || !disowns(key));
  const removals = ending.edits.map((edit) => (isCredential(edit.item) ? { ...edit, item: null } : edit));
  const writes = sent.flatMap((edit) => {
    if (!ended.has(edit.key)) return [edit];
    return isCredential(edit.item) ? [{ ...edit, old: null }] : [];
  });
  return [
    {
      kind: ending.kind,
      action: action === 'logout' ? action : undefined,
      before: beforeOf(known),
      operations: removals.map(operationOf),
    },
    {
      kind: 'write',
      action: action === 'login' ? action : undefined,
      before: beforeOf(known.filter(([key]) => !ended.has(key))),
      operations: writes.map(operationOf),
    },
  ];
}

interface SignIn {
  epoch: number;
  items: Held[];
}

/** M7: tells a server that was restored from a backup of the sign-outs since, and of the sign-in that followed them. */
export function draftReplay(known: SignIn, restored: SignIn): Draft[] {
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
