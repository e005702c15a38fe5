import { rmSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { unitKey } from '../../../shared/merge/units.ts';
import { groupBy } from '../../../shared/model/group.ts';
import type { Bookmark } from '../../../shared/protocol/saves.ts';
import { readText } from '../../util/files.ts';
import { placeJsonFile } from '../../util/json-file.ts';

/** These folders have the same GUID in every Chrome. */
const ROOTS = {
  bookmark_bar: '0bc5d13f-2cba-5d74-951f-3f233fe6c908',
  other: '82b081ec-3dd3-529c-8475-ab6c344590dd',
  synced: '4cf2e351-0e85-532b-bb37-df045d8f8d0f',
};

const Node = z.object({
  guid: z.string(),
  name: z.string(),
  url: z.string().optional(),
  date_added: z.string().default('0'),
  get children() {
    return z.array(Node).optional();
  },
});
const BookmarksFile = z.object({ roots: z.object({ bookmark_bar: Node, other: Node, synced: Node }) });

/** Undefined until Chrome has written the file. */
export function readBookmarks(profile: string): Bookmark[] | undefined {
  const text = readText(join(profile, 'Bookmarks'));
  if (text === undefined) return undefined;
  const under = (parent: z.infer<typeof Node>): Bookmark[] =>
    (parent.children ?? []).flatMap((node, position) => [
      {
        kind: 'bookmark',
        guid: node.guid,
        parent: parent.guid,
        position,
        title: node.name,
        url: node.url,
        added: node.date_added,
      },
      ...under(node),
    ]);
  return Object.values(BookmarksFile.parse(JSON.parse(text)).roots).flatMap(under);
}

/** Replaces or deletes bookmarks, by unit key, in a stopped Chrome. */
export function writeBookmarks(profile: string, changes: ReadonlyMap<string, Bookmark | null>): void {
  const kept = (readBookmarks(profile) ?? []).filter((bookmark) => !changes.has(unitKey(bookmark)));
  const all = [...kept, ...changes.values()].filter((bookmark) => bookmark !== null);
  all.sort((a, b) => a.position - b.position || Number(a.added) - Number(b.added));
  const children = groupBy(all, ({ parent }) => parent);

  let lastId = Object.keys(ROOTS).length;
  const placed = new Set<Bookmark>();
  const folder = (guid: string) => ({ type: 'folder', children: (children.get(guid) ?? []).flatMap(place) });
  const place = (bookmark: Bookmark): object[] => {
    if (placed.has(bookmark)) return [];
    placed.add(bookmark);
    const { guid, title, url, added } = bookmark;
    return [
      { id: String(++lastId), guid, name: title, date_added: added, ...(url ? { type: 'url', url } : folder(guid)) },
    ];
  };
  const root = (id: string, guid: string) => ({ id, guid, name: '', ...folder(guid) });
  const roots = {
    bookmark_bar: root('1', ROOTS.bookmark_bar),
    other: root('2', ROOTS.other),
    synced: root('3', ROOTS.synced),
  };
  // Changes by two orbs can leave a bookmark without its folder, or folders inside each other. These go to Other bookmarks.
  const guids = new Set(all.map(({ guid }) => guid));
  const [orphans, folders] = [all.filter(({ parent }) => !guids.has(parent)), all.filter(({ url }) => !url)];
  roots.other.children.push(...[...orphans, ...folders, ...all].flatMap(place));

  // Chrome keeps an encrypted copy too, and falls back to the plain file without it.
  rmSync(join(profile, 'EncryptedBookmarks2'), { force: true });
  placeJsonFile(join(profile, 'Bookmarks'), { roots, version: 1 });
}
