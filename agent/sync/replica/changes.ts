import { type Change, type Operation, observedValue, type Provenance } from '../../../shared/model/change.ts';
import { isCredential } from '../../../shared/model/credential.ts';
import { type Item, keyOf } from '../../../shared/model/item.ts';
import { WHOLE_SITE } from '../../../shared/model/scope.ts';
import type { StoredItem } from '../../../shared/model/site-state.ts';
import type { Edit } from './burst.ts';
import type { Reading } from './interpret.ts';

/** A change that has no ID or site yet. */
export type Draft = Omit<Change, 'id' | 'site'>;

/** What Chrome held just before a burst. */
export interface Base {
  /** Every credential. */
  held: Map<string, Item>;
  provenance: ReadonlyMap<string, Provenance>;
  /** Those of them that Chrome has lost, as by eviction. */
  missing: ReadonlySet<string>;
  epoch: number;
}

const operationOf = ({ key, old, item }: Edit): Operation => ({ key, old: old && observedValue(old), item });

function beforeOf(held: Iterable<[string, Item]>, provenance?: Base['provenance']): Change['before'] {
  return [...held].map(([key, item]) => [key, observedValue(item, provenance?.get(key))]);
}

/**
 * A burst as the server is told of it: a write, or a sign-out and then a write. The write's epoch is left to the
 * caller, who knows whether the sign-out counted. A sign-out also deletes the credentials that `disowns` names.
 */
export function draftChanges(
  edits: Edit[],
  reading: Reading,
  { held, provenance }: Base,
  disowns: (key: string) => boolean,
): Omit<Draft, 'epoch'>[] {
  const { ending, undone, visitors = [] } = reading;
  const sent = edits.filter((edit) => !undone.includes(edit));
  const write = (edits: Edit[], known: Iterable<[string, Item]>) => ({
    kind: 'write' as const,
    ...purposeOf(reading),
    before: beforeOf(known, provenance),
    operations: edits.map((edit): Operation => {
      const role = edit.isCarried ? 'carried' : visitors.some(({ key }) => key === edit.key) ? 'visitor' : undefined;
      return { ...operationOf(edit), role };
    }),
  });
  if (!ending) return [write(sent, held)];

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

function purposeOf({ login, renewal, isLearnedRenewal, learned = [] }: Reading): Partial<Draft> {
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
