import assert from 'node:assert/strict';
import { existsSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { restore } from '../../../agent/saves/restore/restore.ts';
import { SaveRunner } from '../../../agent/saves/runner.ts';
import { SaveContext } from '../../../agent/saves/save/context.ts';
import { save } from '../../../agent/saves/save/save.ts';
import { SaveState } from '../../../agent/saves/state/save-state.ts';
import { removeAll } from '../../../agent/util/files.ts';
import { FakeChrome, HOSTS, KEYS, SITE_KEYS } from './chrome.ts';
import { faults, machine, unflushed } from './disk.ts';

// The model knows nothing of ledgers. Each change by a user is an edit, `{ value, parent }`, whose parent is the edit
// that the user saw. Data that went missing by itself is an edit with no parent, so nothing on the server precedes it.

const descendsFrom = (edit, ancestor) => !!edit && (edit === ancestor || descendsFrom(edit.parent, ancestor));
const callbacks = { onProgress() {}, liveStorageKeys: async () => [] };
/** These sites have one log at most, so no snapshot pauses Chrome, and no signal is sent to this ID. */
const CHROME_PID = 2 ** 30;

/** An orb with the real runner, save and restore. Its worker's jobs run in this process. */
export class SavingOrb {
  isRunning = false;
  /** Chrome has stopped, and its last save succeeded. */
  isAtRest = false;
  excludesLoopback = false;
  #boots = 0;
  #hasDamage = false;
  /** The units whose changes may be given up, because of damage, an exclusion, or a restore that failed. */
  #atRisk = new Set();

  constructor(profile, folder) {
    this.profile = profile;
    this.stateFolder = join(folder, 'saves');
    this.chrome = new FakeChrome(join(folder, 'chrome'));
    this.edits = new Map(profile.firstEdits);
    const api = profile.server.api((...change) => this.#onAccepted(...change));
    const run = async (job) => {
      const context = new SaveContext(job.setup, new SaveState(this.stateFolder), api, callbacks, job.chromePid);
      await (job.type === 'save' ? save(context, job) : restore(context, job));
      context.close();
    };
    this.runner = new SaveRunner({
      setup: () => ({
        chromeFolder: this.chrome.folder,
        stateFolder: this.stateFolder,
        formats: ['sqlite'],
        neverSync: { hosts: [], loopback: this.excludesLoopback },
      }),
      api: () => api,
      worker: { run, prestart() {}, kill() {}, release() {} },
      chromeVersion: async () => 100,
      chromePid: () => (this.isRunning ? CHROME_PID : undefined),
    });
  }

  get status() {
    return new SaveState(this.stateFolder).status.saves;
  }

  async edit(key, value) {
    await this.chrome.write(key, value);
    this.edits.set(key, { value, parent: this.edits.get(key) });
    if (value) this.profile.editsByValue.set(value, this.edits.get(key));
  }

  toggleExclusion() {
    this.excludesLoopback = !this.excludesLoopback;
    for (const key of KEYS) if (HOSTS[key] === 'localhost') this.#atRisk.add(key);
  }

  async save(fault, options) {
    const isSaved = (await this.#attempt(fault, () => this.runner.save(options))) && !this.status.failed;
    // A damaged file of bookmarks fails each save, until the next start replaces it.
    assert(
      isSaved || fault || this.#hasDamage,
      `a save failed with no fault: ${this.status.problems.map(({ message }) => message)}`,
    );
    for (const key of isSaved ? KEYS : []) {
      if (this.#isSavable(key))
        assert.equal(this.profile.edits.get(key).value, this.edits.get(key).value, `a save left out ${key}`);
    }
    return isSaved;
  }

  async stop(fault) {
    this.isRunning = false;
    await this.flush();
    this.isAtRest = await this.save(fault, { isAtStop: true });
  }

  async start(fault) {
    this.isRunning = this.isAtRest = false;
    const mayStart = await this.#attempt(fault, () => this.runner.restore());
    this.chrome.touch(this.chrome.bucketList);
    for (const key of KEYS) this.#observe(key, !fault);
    if (mayStart && !fault) this.#hasDamage = false;
    if (mayStart) await this.chrome.start();
    this.isRunning = mayStart;
  }

  flush() {
    return this.#attempt(undefined, () => this.runner.flushRestoredFiles());
  }

  cutPower() {
    this.isRunning = false;
    this.#boots++;
    if (existsSync(join(this.stateFolder, 'unflushed.json'))) for (const key of SITE_KEYS) this.#atRisk.add(key);
    for (const key of SITE_KEYS) {
      const path = this.chrome.fileOf(key);
      if (unflushed.delete(statSync(path, { throwIfNoEntry: false })?.ino)) this.damage(path, '');
    }
  }

  /** Overwrites a file, or removes it. */
  damage(path, contents) {
    if (!existsSync(path)) return;
    for (const key of KEYS) if ([this.chrome.fileOf(key), this.chrome.bucketList].includes(path)) this.#atRisk.add(key);
    this.#hasDamage = true;
    contents === undefined ? removeAll(path) : writeFileSync(path, contents);
    this.chrome.touch(path);
  }

  /** False if the work failed, which only a fault may cause. */
  async #attempt(fault, work) {
    machine.bootId = String(this.#boots);
    Object.assign(faults, fault);
    const error = await work().then(
      () => undefined,
      (error) => error,
    );
    const hasCrashed = faults.isDead;
    // The agent kills a worker that has failed, with whatever it still had under way.
    faults.isDead = true;
    await setImmediate();
    Object.assign(faults, { kind: undefined, isDead: false });
    if (error && (!fault || error instanceof assert.AssertionError)) throw error;
    if (error || hasCrashed) this.profile.onEvent(fault.kind);
    return !error && !hasCrashed;
  }

  /** Whether this orb's edit builds on the server's, so that nothing may replace or skip it. */
  #isSavable(key) {
    return !this.#atRisk.has(key) && descendsFrom(this.edits.get(key), this.profile.edits.get(key));
  }

  #onAccepted(key, value, isStored) {
    const [own, current] = [this.edits.get(key), this.profile.edits.get(key)];
    if (isStored) {
      assert.equal(value, own.value, `${key} was saved with a content that no user gave it`);
      assert(descendsFrom(own, current), `a save of ${key} overwrote ${current.value}, which its user never saw`);
      this.profile.edits.set(key, own);
      this.profile.onEvent(value ? 'saved change' : 'saved deletion');
    } else if (own !== current && !own.value && !current.value) {
      // Two deletions agree, but the orb knows that only if the answer arrives.
      this.edits.set(key, current);
      this.#atRisk.add(key);
    }
  }

  /** Works out which edit a restore has left in Chrome's folder. */
  #observe(key, wasFaultless) {
    const [value, own, current] = [this.chrome.read(key), this.edits.get(key), this.profile.edits.get(key)];
    if (this.#isSavable(key)) assert.equal(value, own.value, `a restore dropped an unsaved change to ${key}`);
    const emptyEdit = [current, own].find((edit) => !edit.value) ?? { value: null };
    const edit = value ? this.profile.editsByValue.get(value) : emptyEdit;
    this.edits.set(key, edit);
    const isExcluded = this.excludesLoopback && HOSTS[key] === 'localhost';
    if (wasFaultless && !isExcluded && edit === current) this.#atRisk.delete(key);
    else if (edit !== own) this.#atRisk.add(key);
  }
}
