import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { groupBy } from '../../../shared/model/group.ts';
import { NeverSync } from '../../../shared/model/never-sync.ts';
import { siteOfStorageKey } from '../../../shared/model/storage-key.ts';
import { type LocalBucket, readBuckets } from '../../chrome-files/buckets/read.ts';
import { Pause } from '../../chrome-files/snapshot/pause.ts';
import { entriesOf } from '../../util/files.ts';
import { Ledger } from '../state/ledger.ts';
import { SaveApi } from '../transfer/save-api.ts';
import type { Overseer, Progress, SaveSetup } from '../worker/messages.ts';

const PROGRESS_EVERY_MS = 100;

export interface Supervisor extends Overseer {
  chromePid?: number;
  /** Ends the requests that are under way. */
  signal?: AbortSignal;
  /** False once another run may have begun in this folder. */
  isInCharge(): boolean;
}

/** What one save or restore works with. */
export class Workplace {
  /** The folder of Chrome's own profile. */
  readonly profile: string;
  readonly ledger: Ledger;
  readonly api: SaveApi;
  readonly neverSync: NeverSync;
  readonly pause: Pause;
  private readonly scratch: string;
  /** Folders that go when their room is needed, or else after the answer. */
  readonly spent: string[] = [];
  private toldAt = performance.now();

  constructor(
    readonly setup: SaveSetup,
    readonly supervisor: Supervisor,
  ) {
    this.profile = join(setup.chromeFolder, 'Default');
    this.ledger = new Ledger(setup.stateFolder, supervisor.isInCharge);
    this.api = new SaveApi(setup, supervisor.signal);
    this.neverSync = new NeverSync(setup.neverSync.hosts, setup.neverSync);
    this.pause = new Pause(supervisor.chromePid);
    const scratches = join(setup.stateFolder, 'scratch');
    for (const { name } of entriesOf(scratches)) this.remove(join(scratches, name));
    mkdirSync(scratches, { recursive: true, mode: 0o700 });
    this.scratch = mkdtempSync(`${scratches}/`);
  }

  /** Returns what to call with each number of bytes that are done. */
  meter(doing: Progress['doing'], total: number): (bytes: number) => void {
    let bytes = 0;
    return (more) => {
      bytes += more;
      if (performance.now() - this.toldAt < PROGRESS_EVERY_MS) return;
      this.toldAt = performance.now();
      this.supervisor.onProgress({ doing, bytes: Math.min(bytes, total), total });
    };
  }

  /** An empty folder on the same file system as Chrome's. */
  newFolder(): string {
    for (const folder of this.spent.splice(0)) this.remove(folder);
    return mkdtempSync(`${this.scratch}/`);
  }

  remove(folder: string): void {
    rmSync(folder, { recursive: true, force: true });
  }

  close(): void {
    this.pause.close();
    this.remove(this.scratch);
  }

  /** The buckets that may be saved, by site. */
  bucketsBySite(): Map<string, LocalBucket[]> | undefined {
    const buckets = readBuckets(this.profile, () => this.newFolder(), this.pause);
    const siteOf = ({ bucket: { storageKey } }: LocalBucket) =>
      this.neverSync.excludesStorageKey(storageKey) ? undefined : siteOfStorageKey(storageKey);
    return buckets && groupBy(buckets, siteOf);
  }
}
