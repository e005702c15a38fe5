import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { siteOfStorageKey } from '../../shared/model/storage-key.ts';
import { type LocalBucket, readBuckets } from '../disk/buckets.ts';
import { Pause } from '../disk/pause.ts';
import type { Progress, SaveSetup } from './job.ts';
import { Ledger } from './ledger.ts';
import { SaveApi } from './save-api.ts';

/** What one run of the worker works with. */
export class Workplace {
  /** The folder of Chrome's own profile. */
  readonly profile: string;
  readonly ledger: Ledger;
  readonly api: SaveApi;
  readonly neverSync: NeverSync;
  readonly pause: Pause;
  private readonly scratch: string;

  constructor(
    readonly setup: SaveSetup,
    chromePid: number | undefined,
    readonly onProgress: (progress: Progress) => void,
  ) {
    this.profile = join(setup.chromeFolder, 'Default');
    this.ledger = new Ledger(setup.stateFolder);
    this.api = new SaveApi(setup);
    this.neverSync = new NeverSync(setup.neverSync.hosts, setup.neverSync);
    this.pause = new Pause(chromePid);
    const scratches = join(setup.stateFolder, 'scratch');
    rmSync(scratches, { recursive: true, force: true });
    mkdirSync(scratches, { recursive: true, mode: 0o700 });
    this.scratch = mkdtempSync(`${scratches}/`);
  }

  /** An empty folder on the same file system as Chrome's. */
  newFolder(): string {
    return mkdtempSync(`${this.scratch}/`);
  }

  remove(folder = this.scratch): void {
    rmSync(folder, { recursive: true, force: true });
  }

  /** The buckets that may be saved, by site. */
  bucketsBySite(): Map<string, LocalBucket[]> | undefined {
    const buckets = readBuckets(this.profile, this.newFolder(), this.pause);
    if (!buckets) return undefined;
    const sites = new Map<string, LocalBucket[]>();
    for (const local of buckets) {
      const { storageKey } = local.bucket;
      const site = !this.neverSync.excludesStorageKey(storageKey) && siteOfStorageKey(storageKey);
      if (site) sites.get(site)?.push(local) ?? sites.set(site, [local]);
    }
    return sites;
  }
}
