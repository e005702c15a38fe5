import { mkdirSync, mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { dataKey } from '../../../shared/merge/units.ts';
import { groupBy } from '../../../shared/model/group.ts';
import { NeverSync } from '../../../shared/model/never-sync.ts';
import { siteOfStorageKey } from '../../../shared/model/storage-key.ts';
import { type LocalBucket, readBuckets } from '../../chrome-files/buckets/read.ts';
import { Pause } from '../../chrome-files/snapshot/pause.ts';
import { entriesOf, removeAll } from '../../util/files.ts';
import type { Ledger } from '../state/ledger.ts';
import type { SaveState } from '../state/save-state.ts';
import type { SaveSetup } from '../state/setup.ts';
import type { SaveApi } from '../transfer/save-api.ts';

const PROGRESS_EVERY_MS = 100;

export interface Progress {
  doing: 'saving' | 'restoring';
  bytes: number;
  total: number;
}

/** What a save or a restore needs from the agent while it runs. */
export interface SaveCallbacks {
  onProgress(progress: Progress): void;
  /** The site's storage keys whose sign-in records sync live (M12), counting every record written before the call. */
  liveStorageKeys(site: string): Promise<string[]>;
}

/** What one save or restore works with. */
export class SaveContext {
  readonly defaultFolder: string;
  readonly ledger: Ledger;
  readonly neverSync: NeverSync;
  readonly pause: Pause;
  private readonly scratch: string;

  constructor(
    readonly setup: SaveSetup,
    readonly state: SaveState,
    readonly api: SaveApi,
    readonly callbacks: SaveCallbacks,
    /** Undefined while Chrome is not running. */
    readonly chromePid: number | undefined,
  ) {
    this.defaultFolder = join(setup.chromeFolder, 'Default');
    this.ledger = state.ledger;
    this.neverSync = new NeverSync(setup.neverSync.hosts, setup.neverSync);
    this.pause = new Pause(chromePid);
    // Each job has a folder of its own, so that the worker of a dead agent cannot write into its successor's.
    const parent = join(setup.stateFolder, 'scratch');
    for (const { name } of entriesOf(parent)) removeAll(join(parent, name));
    mkdirSync(parent, { recursive: true, mode: 0o700 });
    this.scratch = mkdtempSync(`${parent}/`);
  }

  /** Returns a function to call with each number of bytes that are done. */
  trackProgress(doing: Progress['doing'], total: number): (bytes: number) => void {
    let [bytes, reportedAt] = [0, performance.now()];
    return (more) => {
      bytes += more;
      if (performance.now() - reportedAt < PROGRESS_EVERY_MS) return;
      reportedAt = performance.now();
      this.callbacks.onProgress({ doing, bytes: Math.min(bytes, total), total });
    };
  }

  /** An empty folder on the same file system as Chrome's, so that files can be linked and renamed between them. */
  newScratchFolder(): string {
    return mkdtempSync(`${this.scratch}/`);
  }

  /** The buckets that are not excluded, by the key of their site's unit. Undefined if Chrome has no list of buckets. */
  bucketsByKey(): Map<string, LocalBucket[]> | undefined {
    const buckets = readBuckets(this.defaultFolder, () => this.newScratchFolder(), this.pause);
    const keyOf = ({ bucket: { storageKey } }: LocalBucket) => {
      const site = siteOfStorageKey(storageKey);
      return site && !this.neverSync.excludesStorageKey(storageKey) ? dataKey(site) : undefined;
    };
    return buckets && groupBy(buckets, keyOf);
  }

  close(): void {
    this.pause.close();
    removeAll(this.scratch);
  }
}
