import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findChrome } from '../../agent/chrome/find.ts';
import { useFleet } from '../support/fleet.ts';
import { until } from '../support/orb.ts';

const fleet = useFleet([]);
const TAKEN = { status: 1, stderr: expect.stringMatching(/^Port \d+ is taken[^\n]*AMP_PROFILE_CDP_PORT[^\n]*\n$/) };

test('P11: of two agents that start together on one port, one gets it and the other fails', async () => {
  const first = await fleet.newOrb();
  const second = await fleet.newOrb({}, { AMP_PROFILE_CDP_PORT: first.env.AMP_PROFILE_CDP_PORT });
  const results = await Promise.all([first, second].map((orb) => orb.cli('agent', '--detach')));
  const [winner, loser] = results[0].status === 0 ? [first, second] : [second, first];
  expect(results.sort((a, b) => a.status - b.status)).toMatchObject([{ status: 0 }, TAKEN]);
  expect(loser.chromePid).toBeUndefined();
  const session = await (await first.browser()).newBrowserCDPSession();
  const { processInfo } = await session.send('SystemInfo.getProcessInfo');
  expect(processInfo.find(({ type }) => type === 'browser').id).toBe(winner.chromePid);
  expect(await loser.cli('env')).toMatchObject(TAKEN);
});

test('P11: an agent fails if another program takes the port just before Chrome does', async () => {
  const orb = await fleet.newOrb();
  const [program, started, gate] = ['chrome', 'started', 'gate'].map((name) => join(orb.folder, name));
  const script = `#!/bin/sh
case "$*" in *--remote-debugging-port*) touch ${started}; until [ -e ${gate} ]; do sleep 0.05; done ;; esac
exec ${findChrome(process.env.AMP_PROFILE_CHROME)} "$@"`;
  writeFileSync(program, script, { mode: 0o755 });
  orb.env.AMP_PROFILE_CHROME = program;
  const result = orb.cli('agent', '--detach');
  await until(() => existsSync(started));
  const stranger = createServer().listen(Number(orb.env.AMP_PROFILE_CDP_PORT), '127.0.0.1');
  onTestFinished(() => void stranger.close());
  await once(stranger, 'listening');
  writeFileSync(gate, '');
  expect(await result).toMatchObject(TAKEN);
  await until(async () => !(await orb.status()));
  expect(orb.chromePid).toBeUndefined();
});
