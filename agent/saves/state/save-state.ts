import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { readText } from '../../util/files.ts';
import { placeJsonFile, readJsonFile } from '../../util/json-file.ts';
import { Ledger } from './ledger.ts';
import type { ChromeCapabilities, SaveSetup } from './setup.ts';
import { describeProblem, isSaveFailure, type SaveStatus } from './status.ts';
import { isBlockedUntilRestore } from './unit-state.ts';

const LEDGER = 'ledger-1.json';
/** The little that the agent needs, so that only the worker has to load the ledger. */
const SUMMARY = 'summary.json';
/** The digest of Chrome's folder when it last held nothing unsaved. */
const DIGEST = 'digest';

// A store that has lost its bytes looks like one that its site has emptied. These two integrity marks name the sites
// in which a difference cannot be the site's own doing.
/** Chrome stopped with these sites saved. With other exclusions, the same files would give other content. */
const AT_REST = 'at-rest.json';
const AtRest = z.object({ exclusions: z.string(), keys: z.array(z.string()) });
/** These sites were restored, and their files may not have reached the disk. */
const UNFLUSHED = 'unflushed.json';
const Unflushed = z.object({ bootId: z.string(), at: z.number(), keys: z.array(z.string()) });

interface Summary extends Omit<SaveStatus, 'failed'> {
  /** The stamp of each file of passwords, bookmarks or permissions when it last held nothing unsaved. */
  savedFiles?: Record<string, string | undefined>;
  engine: ChromeCapabilities | null;
}

const MAX_MESSAGES = 10;

const currentBootId = () => readText('/proc/sys/kernel/random/boot_id') ?? '';

/**
 * The owner of all that an orb remembers about saves: no other code touches these five files. An instance reads them
 * once, so make one for each step. The runner's queue keeps the agent from writing while the worker has a job, with
 * the exception of `flushRestoredFiles`.
 */
export class SaveState {
  /** No restore has ever installed anything in this folder, or finished there. */
  readonly isNew: boolean;
  private readonly summary: Summary;
  private loadedLedger?: Ledger;

  constructor(
    private readonly folder: string,
    /** False in a worker whose agent has died, since a new agent may be using the folder. */
    private readonly mayWrite = () => true,
  ) {
    const text = readText(this.path(SUMMARY));
    this.isNew = text === undefined;
    this.summary = text === undefined ? { engine: null, lastSave: null, problems: [] } : JSON.parse(text);
  }

  get ledger(): Ledger {
    this.loadedLedger ??= new Ledger(JSON.parse(readText(this.path(LEDGER)) ?? '[]'));
    return this.loadedLedger;
  }

  /** The Chrome that last used the folder's site data. Null until something has been saved or restored. */
  get lastChrome(): ChromeCapabilities | null {
    return this.summary.engine;
  }

  get status(): { saves: SaveStatus; problems: string[] } {
    const { lastSave, problems } = this.summary;
    const messages = [...new Set(problems.map(({ message }) => message))];
    const more = messages.splice(MAX_MESSAGES).length;
    if (more > 0) messages.push(`Saves have ${more} more problems; see "amp-profile status --json".`);
    return { saves: { lastSave, problems, failed: problems.some(isSaveFailure) }, problems: messages };
  }

  isFolderSaved(digest: string): boolean {
    return digest === readText(this.path(DIGEST));
  }

  isCollectionSaved(file: string, stamp: string | undefined): boolean {
    return !!stamp && stamp === this.summary.savedFiles?.[file];
  }

  /** The sites of a stopped Chrome that count as damaged if they differ from the ledger. */
  integrityMarkedKeys(neverSync: SaveSetup['neverSync']): Set<string> {
    const atRest = readJsonFile(this.path(AT_REST), AtRest);
    const stopped = atRest?.exclusions === JSON.stringify(neverSync) ? atRest.keys : [];
    return new Set([...stopped, ...(this.readUnflushed().earlierBoot?.keys ?? [])]);
  }

  /** Writes the ledger, and the summary that follows from it. */
  persist(): void {
    if (!this.mayWrite()) throw new Error('it was interrupted');
    const entries = this.ledger.toStored();
    placeJsonFile(this.path(LEDGER), entries);
    this.summary.problems = entries.flatMap(([key, { problem }]) => (problem ? describeProblem(key, problem) : []));
    if (JSON.stringify(this.summary) !== readText(this.path(SUMMARY))) placeJsonFile(this.path(SUMMARY), this.summary);
  }

  jobStarted(): void {
    rmSync(this.path(DIGEST), { force: true });
  }

  // Transitions of a save.

  saveStarted(chrome: ChromeCapabilities): void {
    this.summary.engine = chrome;
    this.ledger.saveStarted();
  }

  /** `stamp` is undefined if the file has changes. */
  collectionScanned(file: string, stamp: string | undefined): void {
    this.summary.savedFiles = { ...this.summary.savedFiles, [file]: stamp };
  }

  /** `lastSave` is undefined if the server accepted nothing. */
  saveFinished(lastSave: SaveStatus['lastSave'] | undefined): void {
    if (lastSave) this.summary.lastSave = lastSave;
    this.persist();
  }

  /** The write needs no flush, since a torn digest matches nothing. */
  folderSaved(digest: string): void {
    writeFileSync(this.path(DIGEST), digest, { mode: 0o600 });
  }

  chromeStoppedSaved(neverSync: SaveSetup['neverSync']): void {
    const keys = this.ledger.keysOfKind('data').filter((key) => !isBlockedUntilRestore(this.ledger.get(key).state));
    placeJsonFile(this.path(AT_REST), { exclusions: JSON.stringify(neverSync), keys });
  }

  // Transitions of a restore, in their order.

  /** Chrome's folder is about to be made anew. */
  reset(): void {
    rmSync(this.folder, { recursive: true, force: true });
  }

  /** The ledger now knows what is damaged, and the folder holds nothing that this Chrome would destroy. */
  folderPrepared(chrome: ChromeCapabilities): void {
    this.summary.savedFiles = {};
    if (!this.summary.engine) return;
    this.summary.engine = chrome;
    this.persist();
  }

  sitesInstalled(installed: string[]): void {
    const keys = [...new Set([...installed, ...(this.readUnflushed().thisBoot?.keys ?? [])])];
    placeJsonFile(this.path(UNFLUSHED), { bootId: currentBootId(), at: Date.now(), keys });
  }

  restoreFinished(chrome: ChromeCapabilities): void {
    this.summary.engine = chrome;
    this.persist();
  }

  /** From here on the folder may be saved, and a difference from the ledger may be a site's own change. */
  chromeStarting(): void {
    if (!existsSync(this.path(SUMMARY))) placeJsonFile(this.path(SUMMARY), this.summary);
    rmSync(this.path(AT_REST), { force: true });
    if (this.readUnflushed().earlierBoot) rmSync(this.path(UNFLUSHED));
  }

  /** Calls `flush` if restored files are not yet on disk. The mark stays if another restore renewed it meanwhile. */
  async flushRestoredFiles(flush: () => Promise<unknown>): Promise<void> {
    const mark = this.readUnflushed().thisBoot;
    if (!mark) return;
    await flush();
    if (this.readUnflushed().thisBoot?.at === mark.at) rmSync(this.path(UNFLUSHED));
  }

  /** Within one boot the kernel still has the files' contents. A mark from an earlier boot means that they may be lost. */
  private readUnflushed() {
    const mark = readJsonFile(this.path(UNFLUSHED), Unflushed);
    return mark?.bootId === currentBootId() ? { thisBoot: mark } : { earlierBoot: mark };
  }

  private path(name: string): string {
    return join(this.folder, name);
  }
}
