import { allowedPart, unitKey } from '../../../shared/merge/units.ts';
import type { Content } from '../../../shared/protocol/saves.ts';
import { readBookmarks, writeBookmarks } from '../../chrome-files/collections/bookmarks.ts';
import { readPasswords, writePasswords } from '../../chrome-files/collections/passwords.ts';
import { readPermissions, writePermissions } from '../../chrome-files/collections/permissions.ts';
import type { Workplace } from './context.ts';

/** A file of Chrome's that holds many small units of one kind. */
export interface Collection {
  kind: Content['kind'];
  file: string;
  /** The key under which a fault of the whole file is reported. */
  fileKey: string;
  /** Undefined when Chrome has no such file, which is not the same as an empty one. An excluded unit is null. */
  read(place: Workplace): Map<string, Content | null> | undefined;
  write(place: Workplace, changes: ReadonlyMap<string, Content | null>): void;
}

function collection<T extends Content>(
  kind: T['kind'],
  file: string,
  read: (place: Workplace) => T[] | undefined,
  write: (profile: string, changes: ReadonlyMap<string, T | null>) => void,
): Collection {
  return {
    kind,
    file,
    fileKey: `${kind}-file`,
    read(place) {
      const all = read(place);
      return all && new Map(all.map((content) => [unitKey(content), allowedPart(content, place.neverSync)]));
    },
    // The server has checked that each content is of the kind that its key names.
    write: (place, changes) => write(place.profile, changes as ReadonlyMap<string, T | null>),
  };
}

export const COLLECTIONS = [
  collection(
    'password',
    'Login Data',
    (place) => readPasswords(place.profile, place.newFolder(), place.pause),
    writePasswords,
  ),
  collection('bookmark', 'Bookmarks', (place) => readBookmarks(place.profile), writeBookmarks),
  collection('permissions', 'Preferences', (place) => readPermissions(place.profile), writePermissions),
];
