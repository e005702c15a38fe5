import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { connect } from '../../agent/chrome/cdp.ts';
import { endChrome, removeLocks, spawnChrome } from '../../agent/chrome/process.ts';
import { freePort } from '../support/server.ts';
import { CHROME_ARGS } from '../support/site.ts';

/** Chrome with the agent's own flags and no agent: a new folder, CDP and one blank tab. */
export async function startBareChrome() {
  const folder = mkdtempSync(join(tmpdir(), 'amp-profile-bare-'));
  const cdpPort = await freePort();
  const began = performance.now();
  const { pid, endpoint } = await spawnChrome(join(folder, 'chrome'), { cdpPort, extraArguments: CHROME_ARGS });
  const cdp = await connect(await endpoint);
  await cdp.send('Target.createTarget', { url: 'about:blank' });
  return {
    startMs: performance.now() - began,
    folder,
    cdp,
    context: async () => (await chromium.connectOverCDP(`http://127.0.0.1:${cdpPort}`)).contexts()[0],
    close: async () => {
      await endChrome(pid, 0);
      await removeLocks(join(folder, 'chrome'));
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

/** Milliseconds. */
export async function timeBareStart() {
  const chrome = await startBareChrome();
  await chrome.close();
  return chrome.startMs;
}
