import { join } from 'node:path';

export interface ChromeSettings {
  /** Found on PATH when absent. */
  program?: string;
  extraArguments: readonly string[];
  cdpPort: number;
}

/** Each of these moves local storage out of LevelDB, where the agent seeds and follows it. */
const SQLITE_LOCAL_STORAGE = ['DomStorageSqlite', 'DomStorageSqliteMigration', 'DomStorageSqliteNewDatabases'];

/** A feature is given as `Name`, and may have a `*` before it and a trial or parameters after it. */
const movesLocalStorage = (feature: string) => SQLITE_LOCAL_STORAGE.includes(/\w+/.exec(feature)?.[0] ?? '');

/** Chrome reads only the last of each of these switches, so the user's lists are joined to ours. */
const FEATURE_LISTS = {
  // Reads both IndexedDB back ends. A Chrome that is set to one deletes the other's data.
  '--enable-features=': ['IdbSqliteOnDiskRollout:stage/UseSqliteForNewStores'],
  // The omnibox's pages cost two renderers at every start.
  '--disable-features=': [...SQLITE_LOCAL_STORAGE, 'WebUIOmniboxPopup', 'WebUIOmniboxAimPopup'],
};

/** No automation flags: they set `navigator.webdriver` and switch the password manager off. */
export function chromeFlags(userDataDir: string, { cdpPort, extraArguments }: ChromeSettings): string[] {
  const lists = Object.entries(FEATURE_LISTS);
  const features = lists.map(([flag, ours]) => {
    const theirs = extraArguments
      .filter((given) => given.startsWith(flag))
      .flatMap((given) => given.slice(flag.length).split(','))
      .filter((feature) => !movesLocalStorage(feature));
    return flag + [...ours, ...theirs].join(',');
  });
  return [
    `--user-data-dir=${userDataDir}`,
    `--disk-cache-dir=${join(userDataDir, 'Cache')}`,
    `--remote-debugging-port=${cdpPort}`,
    '--no-startup-window',
    '--no-first-run',
    '--no-default-browser-check',
    '--hide-crash-restore-bubble',
    '--password-store=basic',
    '--enable-aggressive-domstorage-flushing',
    '--enable-unsafe-extension-debugging',
    '--window-size=1280,800',
    ...(process.env.DISPLAY || process.env.WAYLAND_DISPLAY ? [] : ['--headless']),
    ...(process.getuid?.() === 0 ? ['--no-sandbox'] : []),
    ...features,
    ...extraArguments.filter((given) => !lists.some(([flag]) => given.startsWith(flag))),
  ];
}
