import { randomUUID } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { merge } from '../../shared/merge/merge.ts';
import type { Cookie } from '../../shared/model/item.ts';
import { SiteState } from '../../shared/model/site-state.ts';
import type { OrbMessage } from '../../shared/protocol/sync.ts';
import { Chrome } from '../chrome/chrome.ts';
import { readCookies, writeCookies } from '../chrome/cookie-jar.ts';
import type { ChromeSettings } from '../chrome/flags.ts';
import { reservePort } from '../chrome/ports.ts';
import { loadExtension, Watcher } from '../chrome/watcher.ts';
import { type Home, homeAt } from '../config/home.ts';
import { Browser } from '../sync/browser.ts';
import { LocalProfile } from '../sync/local-profile.ts';
import { Failure } from '../util/failure.ts';

const NO_NETWORK = [
  '--headless',
  '--disable-background-networking',
  '--disable-component-update',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
];
const SYNC_TIMEOUT_MS = 20_000;
const SITE = 'doctor.test';
const PROFILE = { id: 'doctor', name: 'Doctor', readOnly: false };

/** A home and a port for one self-test, so that it disturbs no orb. */
async function inScratchOrb<T>(
  chrome: ChromeSettings,
  trial: (home: Home, chrome: ChromeSettings) => Promise<T>,
): Promise<T> {
  const home = homeAt(mkdtempSync(join(tmpdir(), 'amp-profile-doctor-')));
  try {
    mkdirSync(home.profile);
    return await trial(home, {
      ...chrome,
      cdpPort: await reservePort(),
      extraArguments: [...chrome.extraArguments, ...NO_NETWORK],
    });
  } finally {
    rmSync(home.root, { recursive: true, force: true });
  }
}

export function testExtension(settings: ChromeSettings): Promise<string> {
  return inScratchOrb(settings, async (home, scratch) => {
    const chrome = await Chrome.start(home.chrome, scratch);
    try {
      const extensionId = await loadExtension(chrome.cdp, home.extension);
      await chrome.openWindow();
      await Watcher.open(chrome.cdp, extensionId, () => {});
      return 'Chrome starts and loads it';
    } finally {
      await chrome.kill();
    }
  });
}

/** Stands in for the server: one site in memory, under the real merge. It starts with one local storage entry. */
class Hub {
  private readonly members: LocalProfile[] = [];
  private readonly state = new SiteState().apply({
    epoch: 0,
    put: [{ item: { kind: 'entry', storageKey: `https://${SITE}/`, name: 'seeded', value: 'yes' }, born: 0 }],
    remove: [],
  });

  join(): LocalProfile {
    const send = (message: OrbMessage) => queueMicrotask(() => this.answer(localProfile, message));
    const localProfile: LocalProfile = new LocalProfile(PROFILE, [], { insideOrb: false, send, onProgress: () => {} });
    const items = [...this.state.items.values()];
    localProfile.follow({
      threadId: 'doctor',
      generation: 1,
      profile: PROFILE,
      readOnly: false,
      renew: false,
      neverSync: [],
      handIn: [],
    });
    localProfile.receive({
      type: 'sites',
      profileId: PROFILE.id,
      sites: [{ site: SITE, version: randomUUID(), epoch: 0, items }],
    });
    localProfile.receive({ type: 'synced', profileId: PROFILE.id });
    this.members.push(localProfile);
    return localProfile;
  }

  private answer(from: LocalProfile, message: OrbMessage): void {
    if (message.type !== 'change' || message.change.site !== SITE) return;
    const { profileId, change } = message;
    const { delta, receipt } = merge(this.state, change, Date.now());
    if (delta) this.state.apply(delta);
    const update = delta && { site: SITE, version: randomUUID(), ...delta };
    if (update) for (const member of this.members) member.receive({ type: 'update', profileId, update });
    from.receive({ type: 'ack', profileId, site: SITE, id: change.id, receipt });
  }
}

/** Runs the agent's own restore, capture and apply on two Chromes. */
export function testSync(settings: ChromeSettings): Promise<string> {
  const hub = new Hub();
  const withBrowser = <T>(use: (browser: Browser) => Promise<T>) =>
    inScratchOrb(settings, async (home, scratch) => {
      const browser = await Browser.start(home, scratch, hub.join());
      return use(browser).finally(() => browser.kill());
    });
  const cookie: Cookie = {
    kind: 'cookie',
    name: 'session',
    value: randomUUID(),
    domain: SITE,
    path: '/',
    httpOnly: true,
    secure: false,
  };

  return withBrowser((first) =>
    withBrowser(async (second) => {
      await writeCookies(first.chrome.cdp, [cookie]);
      for (const deadline = Date.now() + SYNC_TIMEOUT_MS; Date.now() < deadline; await sleep(10)) {
        const hasArrived = (await readCookies(second.chrome.cdp)).some(({ value }) => value === cookie.value);
        if (hasArrived) return 'local storage was restored, and a sign-in went from one Chrome to another';
      }
      throw new Failure(
        'A cookie did not get from one Chrome to another; remove any flag or policy that blocks cookies, or upgrade amp-profile.',
      );
    }),
  );
}
