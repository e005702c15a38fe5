import { syncablePart, unitKey } from '../../../shared/merge/units.ts';
import { UnitContent } from '../../../shared/protocol/saves.ts';
import { readBookmarks, writeBookmarks } from '../../chrome-files/collections/bookmarks.ts';
import { readPasswords, writePasswords } from '../../chrome-files/collections/passwords.ts';
import { readPermissions, writePermissions } from '../../chrome-files/collections/permissions.ts';
import { databaseFiles, stampOfAll } from '../../chrome-files/snapshot/listing.ts';
import type { LocalChange } from '../state/ledger.ts';
import { isBlockedUntilRestore } from '../state/unit-state.ts';
import type { SaveContext } from './context.ts';

/** A file of Chrome's that holds many small units of one kind. */
export interface Collection<T extends UnitContent = UnitContent> {
  kind: T['kind'];
  file: string;
  /** Undefined if Chrome has no such file. Unlike an empty file, that is no deletion. */
  read(context: SaveContext): T[] | undefined;
  /** The server has checked that each content is of the kind that its key names. */
  write(profile: string, changes: ReadonlyMap<string, T | null>): void;
}

export const COLLECTIONS: Collection[] = [
  {
    kind: 'password',
    file: 'Login Data',
    read: (context) => readPasswords(context.defaultFolder, context.newScratchFolder(), context.pause),
    write: writePasswords,
  },
  {
    kind: 'bookmark',
    file: 'Bookmarks',
    read: ({ defaultFolder }) => readBookmarks(defaultFolder),
    write: writeBookmarks,
  },
  {
    kind: 'permissions',
    file: 'Preferences',
    read: ({ defaultFolder }) => readPermissions(defaultFolder),
    write: writePermissions,
  },
];

/** The ledger key under which a fault of the whole file is reported. */
export const fileKey = ({ kind }: Collection) => `${kind}-file`;

/** The collection's units by key. A unit that Chrome has but this orb excludes is null. */
export function readUnits(context: SaveContext, collection: Collection): Map<string, UnitContent | null> | undefined {
  const all = collection.read(context);
  return all && new Map(all.map((content) => [unitKey(content), syncablePart(content, context.neverSync)]));
}

export function findCollectionChanges(context: SaveContext, collection: Collection): LocalChange[] {
  const { state, ledger } = context;
  try {
    const files = stampOfAll(databaseFiles(context.defaultFolder, collection.file).values());
    const stamp = files && JSON.stringify([files, context.setup.neverSync]);
    if (state.isCollectionSaved(collection.file, stamp)) return [];
    const local = readUnits(context, collection);
    const changed: LocalChange[] = [];
    for (const key of local ? new Set([...local.keys(), ...ledger.keysOfKind(collection.kind)]) : []) {
      const content = local?.get(key);
      if (content === null && ledger.mayBeOnServer(key)) ledger.untrack(key);
      if (!isBlockedUntilRestore(ledger.get(key).state) && ledger.differsFrom(key, content ?? null))
        changed.push({ key, content: content ?? null });
    }
    state.collectionScanned(collection.file, changed.length === 0 ? stamp : undefined);
    return changed.filter(({ key, content }) => {
      const isWithinLimits = UnitContent.nullable().safeParse(content).success;
      if (!isWithinLimits) ledger.saveRefused(key, 'too_large');
      return isWithinLimits;
    });
  } catch (error) {
    ledger.saveFailed(fileKey(collection), error);
    return [];
  }
}
