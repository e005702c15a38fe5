import { statSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Connection } from 'puppeteer-core';
import * as z from 'zod';
import { seedStartupPreferences } from '../chrome-files/startup-preferences.ts';
import { readJsonFile, writeJsonFile } from '../util/json-file.ts';
import { signalChrome } from '../util/signal.ts';
import { within } from '../util/waiting.ts';
import { connect, whenDisconnected } from './cdp.ts';
import type { ChromeSettings } from './flags.ts';
import { isOnPort } from './ports.ts';
import { endChrome, removeLocks, runsOn, spawnChrome } from './process.ts';

const CLOSE_GRACE_MS = 10_000;
const ADOPT_TIMEOUT_MS = 10_000;

/** The file by which the next agent finds this Chrome. It has an endpoint only once the restore was confirmed. */
const Handover = z.object({ pid: z.int().min(2), endpoint: z.string().optional() });
const handoverPath = (userDataDir: string) => `${userDataDir}.json`;

export function leftRunning(userDataDir: string): z.infer<typeof Handover> | undefined {
  const left = readJsonFile(handoverPath(userDataDir), Handover);
  return left && runsOn(left.pid, userDataDir) ? left : undefined;
}

/** One Chrome process, and our connection to it. */
export class Chrome {
  isConnected = true;
  readonly disconnected: Promise<void>;

  private constructor(
    readonly pid: number,
    readonly cdp: Connection,
    readonly userDataDir: string,
  ) {
    this.disconnected = new Promise((resolve) => {
      whenDisconnected(cdp, () => {
        this.isConnected = false;
        resolve();
      });
    });
  }

  /** Starts Chrome with no window, so that no page can load before `openWindow`. */
  static async start(userDataDir: string, settings: ChromeSettings): Promise<Chrome> {
    await seedStartupPreferences(userDataDir);
    const { pid, endpoint } = await spawnChrome(userDataDir, settings);
    try {
      writeJsonFile(handoverPath(userDataDir), { pid });
      return new Chrome(pid, await connect(await endpoint), userDataDir);
    } catch (error) {
      endpoint.catch(() => {});
      await endChrome(pid, 0);
      throw error;
    }
  }

  /** The Chrome that an earlier agent left on this folder. One that cannot be trusted or reached is ended. */
  static async adopt(userDataDir: string, { cdpPort }: ChromeSettings): Promise<Chrome | undefined> {
    const left = leftRunning(userDataDir);
    if (!left) return undefined;
    signalChrome(left.pid, 'SIGCONT');
    const isUsable = left.endpoint && isOnPort(left.endpoint, cdpPort);
    const cdp = isUsable && (await within(ADOPT_TIMEOUT_MS, connect(left.endpoint ?? '')).catch(() => undefined));
    if (cdp) return new Chrome(left.pid, cdp, userDataDir);
    await endChrome(left.pid, 0);
    return undefined;
  }

  /** Opens a blank tab, which also brings the thread's tabs back. Those do not load before `showTabs`. */
  async openWindow(): Promise<string> {
    return (await this.cdp.send('Target.createTarget', { url: 'about:blank' })).targetId;
  }

  async showTabs(blankTab: string): Promise<void> {
    const { targetInfos } = await this.cdp.send('Target.getTargets', { filter: [{ type: 'page' }] });
    if (targetInfos.length > 1) await this.cdp.send('Target.closeTarget', { targetId: blankTab });
  }

  /** About when this Chrome began to load pages. */
  get restoredAt(): number {
    return statSync(handoverPath(this.userDataDir)).mtimeMs;
  }

  answers(): Promise<boolean> {
    return this.cdp.send('Browser.getVersion').then(
      () => true,
      () => false,
    );
  }

  /** Marks the restore as complete: from now on, a missing item means that it was removed in Chrome. */
  confirmRestored(): void {
    writeJsonFile(handoverPath(this.userDataDir), { pid: this.pid, endpoint: this.cdp.url() });
  }

  /** Lets Chrome flush its stores and end. Also cleans up after one that has ended by itself. */
  async close(): Promise<void> {
    await this.end(CLOSE_GRACE_MS);
  }

  async kill(): Promise<void> {
    await this.end(0);
  }

  private async end(graceMs: number): Promise<void> {
    // A Chrome that is closing empties itself, which a later agent must not take for the user's doing.
    await rm(handoverPath(this.userDataDir), { force: true });
    if (graceMs > 0) this.cdp.send('Browser.close').catch(() => {});
    await endChrome(this.pid, graceMs);
    this.cdp.dispose();
    await removeLocks(this.userDataDir);
  }
}
