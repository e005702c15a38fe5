import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { runCommand, until } from '../support/orb.ts';
import { freePort } from '../support/server.ts';
import { CHROME_ARGS } from '../support/site.ts';

test('X3: npm start brings up a server and two orbs that sync, loopback too, and keeps their sign-ins for its next run', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'amp-profile-local-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const env = {
    PATH: process.env.PATH,
    HOME: process.env.HOME,
    XDG_CONFIG_HOME: join(folder, 'config'),
    PORT: String(await freePort()),
    AMP_PROFILE_LOCAL_DIR: folder,
    AMP_PROFILE_CDP_PORT: String(await freePort()),
    AMP_PROFILE_CHROME_ARGS: JSON.stringify(CHROME_ARGS),
  };

  async function whileRunning(use) {
    const local = spawn(process.execPath, ['dist/local.js'], { env, stdio: ['ignore', 'pipe', 'inherit'] });
    const ended = once(local, 'exit');
    let output = '';
    local.stdout.on('data', (data) => {
      output += data;
    });
    try {
      await until(() => output.includes('Ctrl-C') || local.exitCode !== null, 'the start', 60_000);
      expect(output).toContain(`http://127.0.0.1:${env.PORT}/sign-in#`);
      const addresses = [...output.matchAll(/^Orb . +(\S+)/gm)].map(([, address]) => address);
      await use(
        ...(await Promise.all(
          addresses.map(async (address) => (await chromium.connectOverCDP(address)).contexts()[0]),
        )),
      );
    } finally {
      local.kill('SIGINT');
      expect(await ended).toEqual([0, null]);
    }
  }

  await whileRunning(async (a, b) => {
    await a.addCookies([{ name: 'sid', value: '1', url: 'http://localhost' }]);
    await expect.poll(() => b.cookies()).toMatchObject([{ name: 'sid' }]);
    expect((await runCommand(['list'], env)).stdout).toBe('Work  signed in to 1 site: localhost\n');
  });
  await whileRunning(async (...orbs) =>
    expect(await Promise.all(orbs.map((orb) => orb.cookies()))).toMatchObject([[{ value: '1' }], [{ value: '1' }]]),
  );
});
