import { isSameBucket, sizeOfContent } from '../../../shared/merge/units.ts';
import type { SavedFile, SiteData, Unit } from '../../../shared/protocol/saves.ts';
import { emptyBuckets, moveIntoBucket, registerBuckets, removeBuckets } from '../../chrome-files/buckets/install.ts';
import { type LocalBucket, listBucketFiles } from '../../chrome-files/buckets/read.ts';
import { FileImage } from '../../chrome-files/sqlite/file-image.ts';
import { compareSite } from '../save/compare.ts';
import type { SaveContext } from '../save/context.ts';
import type { ChromeCapabilities } from '../state/setup.ts';
import { isBlockedUntilRestore } from '../state/unit-state.ts';
import { download, StagedSite } from '../transfer/download.ts';
import { isServerAway } from '../transfer/save-api.ts';

/** A site that is being restored. Null content means that it was deleted. */
interface IncomingSite extends Unit {
  content: SiteData | null;
  /** The buckets that Chrome has of it so far. */
  oldBuckets: LocalBucket[];
  staged?: StagedSite;
  overwrites?: 'change' | 'damage';
}

/** Downloads and verifies every outdated site, and only then replaces what Chrome has. */
export async function restoreSites(context: SaveContext, units: Unit[], chrome: ChromeCapabilities): Promise<void> {
  const { state, ledger, defaultFolder } = context;
  const outdated = units.filter(
    ({ key, version }) => ledger.get(key).version !== version || isBlockedUntilRestore(ledger.get(key).state),
  );
  if (outdated.length === 0) return;

  const local = context.bucketsByKey();
  const readable: IncomingSite[] = [];
  for (const { key, version, content } of outdated) {
    const data = content?.kind === 'data' ? content : null;
    const writer = data && incompatibleWriter(data, chrome);
    // Without a list of buckets, a site's files that were never saved cannot be found. They go at the next restore.
    const isUnfindable = !local && !data && !ledger.get(key).data && isBlockedUntilRestore(ledger.get(key).state);
    if (writer) ledger.heldBack(key, writer);
    else if (!isUnfindable) readable.push({ key, version, content: data, oldBuckets: local?.get(key) ?? [] });
  }
  const sites = await stageSites(context, readable);
  if (sites.length === 0) return;

  for (const site of sites) {
    const { tag } = ledger.get(site.key).state;
    if (local && tag !== 'evicted' && (await compareSite(context, site.key, site.oldBuckets)) === 'changed')
      site.overwrites = tag === 'needs_restore' ? 'damage' : 'change';
  }

  // If Chrome's list of buckets was lost, a site's old folders are still there, and Chrome would find them again.
  for (const site of sites.filter(({ oldBuckets }) => oldBuckets.length === 0)) {
    const { data } = ledger.get(site.key);
    if (data) site.oldBuckets = await registerBuckets(defaultFolder, data.buckets);
  }
  for (const { key } of sites) ledger.installStarted(key);
  state.persist();
  const oldBuckets = sites.flatMap((site) => site.oldBuckets);
  removeBuckets(defaultFolder, oldBuckets);
  const savedBuckets = sites.flatMap(({ content }) => content?.buckets ?? []);
  const registered = await registerBuckets(defaultFolder, savedBuckets);
  for (const site of sites) installSite(context, site, registered.splice(0, site.content?.buckets.length ?? 0));
  state.sitesInstalled(sites.map(({ key }) => key));
}

/** Names the Chrome that wrote the data, if this Chrome would destroy it (S8). */
function incompatibleWriter(data: SiteData, { chrome, formats }: ChromeCapabilities): string | undefined {
  if (data.chrome > chrome) return `Chrome ${data.chrome}`;
  const foreign = data.buckets.flatMap(({ stores }) => stores).find(({ format }) => !formats.includes(format));
  return foreign && `a Chrome with the ${foreign.format} back end for IndexedDB`;
}

/** Builds the sites' files in scratch folders, and returns the sites that are ready to install. */
async function stageSites(context: SaveContext, sites: IncomingSite[]): Promise<IncomingSite[]> {
  const { state, ledger } = context;
  const totalBytes = sites.reduce((sum, { content }) => sum + sizeOfContent(content), 0);
  const addProgress = context.trackProgress('restoring', totalBytes);
  for (const site of sites) {
    if (!site.content) continue;
    try {
      const localFiles = localVersions(site.content, site.oldBuckets);
      site.staged = new StagedSite(site.content, context.newScratchFolder(), addProgress);
      site.staged.copyFromLocal(localFiles);
    } catch (error) {
      ledger.restoreFailed(site.key, error);
    }
  }
  const allStaged = sites.flatMap(({ staged }) => staged ?? []);
  try {
    await download(context.api, allStaged);
  } catch (error) {
    // A new orb must be complete (P2). One that has run before starts without the server (D2), and names what it lacks.
    if (!isServerAway(error) || state.isNew) throw error;
    for (const staged of allStaged) if (staged.missing.size > 0) staged.fail(new Error('the server did not answer'));
  }
  for (const { key, staged } of sites) if (staged?.failure) ledger.restoreFailed(key, staged.failure);
  return sites.filter(({ content, staged }) => !content || (staged && !staged.failure));
}

/** The orb's own version of each of a site's saved files, where it has one. */
function localVersions({ buckets }: SiteData, localBuckets: LocalBucket[]): Map<SavedFile, FileImage> {
  const [listing, images] = [listBucketFiles(localBuckets), new Map<SavedFile, FileImage>()];
  for (const saved of buckets) {
    const id = localBuckets.find(({ bucket }) => isSameBucket(bucket, saved))?.id;
    for (const file of saved.stores.flatMap(({ files }) => files)) {
      const local = listing.get(`${id}/${file.path}`);
      if (local) images.set(file, new FileImage(local.path, local.size));
    }
  }
  return images;
}

/** `buckets` are in the order of the manifest's. */
function installSite({ ledger }: SaveContext, site: IncomingSite, buckets: LocalBucket[]): void {
  try {
    emptyBuckets(buckets);
    for (const [index, bucket] of buckets.entries()) {
      const files = site.content?.buckets[index]?.stores.flatMap((store) => store.files) ?? [];
      const moves = files.map((file) => ({ path: file.path, from: site.staged?.paths.get(file) ?? '' }));
      moveIntoBucket(bucket, moves);
    }
    // Chrome has yet to start, so even a racy stamp will change with its first write.
    const stamps = Object.fromEntries([...listBucketFiles(buckets)].map(([name, { stamp }]) => [name, stamp]));
    ledger.restored(site, site.overwrites, stamps);
  } catch (error) {
    ledger.restoreFailed(site.key, error);
  }
}
