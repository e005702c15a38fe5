import { Chrome } from '../chrome/chrome.ts';
import type { Identity } from '../config/identity.ts';
import type { Settings } from '../config/settings.ts';
import { Desktop } from '../desktop/desktop.ts';
import { SaveScheduler } from '../saves/scheduler.ts';
import { Browser } from '../sync/browser.ts';
import { Uplink } from '../sync/link/uplink.ts';
import { LocalProfiles } from '../sync/local-profiles.ts';
import { log } from '../util/log.ts';
import { Conditions } from '../util/waiting.ts';
import type { BrowserLauncher, OrbDependencies } from './dependencies.ts';
import { LifeCycle } from './life-cycle.ts';
import type { OrbState } from './state.ts';

const REJOIN_MS = 30_000;

/** Builds the parts of an orb and connects them. `LifeCycle` decides what happens when. */
export class Orb implements OrbDependencies<Browser> {
  readonly conditions = new Conditions();
  readonly log = log;
  readonly uplink: Uplink;
  readonly profiles: LocalProfiles;
  readonly saves: SaveScheduler;
  readonly launcher: BrowserLauncher<Browser>;
  readonly lifeCycle: LifeCycle<Browser>;

  constructor(
    readonly settings: Settings,
    identity: Identity,
    onState: (state: OrbState<Browser>, error?: unknown) => void,
  ) {
    const { home, chrome, insideOrb } = settings;
    const { conditions } = this;
    const lifeCycle = new LifeCycle(this, onState);

    const uplink: Uplink = new Uplink(identity, home.identity, {
      onAssignment: () => lifeCycle.onAssignment(),
      onMessage: (message) => (message.type === 'watch' ? desktop.watch(message) : profiles.receive(message)),
      onDown: () => {
        profiles.disconnect();
        conditions.changed();
      },
    });
    const profiles: LocalProfiles = new LocalProfiles(home, uplink, {
      insideOrb,
      send: (message) => uplink.send(message),
      reconnect: () => uplink.retry(),
      savedStorageKeys: () => this.saves.savedStorageKeys,
      onProgress: () => conditions.changed(),
    });
    const desktop = new Desktop({
      uplink,
      conditions,
      readyChrome: () => (lifeCycle.isReady ? lifeCycle.browser?.chrome : undefined),
    });
    this.saves = new SaveScheduler(settings, {
      profile: () => {
        const { current } = profiles;
        return current && { ...current.profile, excludedHosts: current.replica.neverSync.hosts };
      },
      server: () => uplink.server,
      mayUpload: () => profiles.mayUpload,
      isOnline: () => !!lifeCycle.browser && uplink.state.is === 'up',
      liveStorageKeys: async (site) => {
        await lifeCycle.browser?.settleRecords(site);
        return profiles.current?.replica.recordStorageKeysOf(site) ?? [];
      },
    });
    this.launcher = {
      start: () => Browser.start(home, chrome, profiles.current),
      adopt: () => Browser.adopt(home, chrome, profiles.current),
      killOrphan: async () => (await Chrome.adopt(home.chrome, chrome))?.kill(),
    };
    this.uplink = uplink;
    this.profiles = profiles;
    this.lifeCycle = lifeCycle;
    uplink.start();
  }

  /** Writes the profile's sign-ins back into a Chrome whose cookies a tool has cleared (M16). */
  async rejoin(): Promise<void> {
    const { current } = this.profiles;
    await this.lifeCycle.browser?.settle();
    if (!current || current.replica.clearedSites.length === 0) return;
    current.replica.rejoin();
    current.step();
    await this.conditions.until(() => !current.replica.isWriting, REJOIN_MS);
  }

  async stop(): Promise<void> {
    await this.lifeCycle.stop();
    this.uplink.stop();
    this.profiles.close();
  }
}
