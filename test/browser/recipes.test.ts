import { spawn } from 'node:child_process';
import { chmodSync, mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { COMMAND } from '../support/orb.ts';
import { freePort } from '../support/server.ts';
import { scratchFolder, shell, useTools } from '../support/tools.ts';

const tools = useTools();
const run = (command, env) => tools.cli(['run', '--profile', 'Work', '--', ...command], env);

test.each(['playwright', 'puppeteer'])('P2 the %s recipe is signed in', async (name) => {
  const result = await run(['node', `examples/${name}.js`, await tools.signIn()]);
  expect(result).toEqual({ status: 0, stdout: 'Signed in as Ada\n', stderr: '' });
});

test('P2 the Playwright Test recipe is signed in, on a copy and on the profile', async () => {
  const command = [
    'node',
    'node_modules/@playwright/test/cli.js',
    'test',
    '-c',
    'examples/playwright-test',
    '--output',
    scratchFolder(),
  ];
  expect(await run(command, { ACCOUNT_URL: await tools.signIn() })).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('2 passed'),
  });
});

test('P2 the agent-browser recipe is signed in', async () => {
  const script = 'agent-browser open "$0" && agent-browser get title; agent-browser close';
  const { stdout } = await run(['sh', '-c', script, await tools.signIn()], {
    AGENT_BROWSER_SOCKET_DIR: scratchFolder(),
  });
  expect(stdout).toMatch(/^Signed in as Ada$/m);
});

test('P2 the Playwright MCP recipe is signed in', async () => {
  const mcp = ['node', 'node_modules/@playwright/mcp/cli.js', '--output-dir', scratchFolder()];
  const server = spawn(process.execPath, [COMMAND, 'run', '--profile', 'Work', '--', ...mcp], { env: tools.userEnv() });
  const ended = new Promise((done) => server.once('exit', done));
  onTestFinished(() => server.stdin.end() && ended);
  let output = '';
  server.stdout.on('data', (data) => {
    output += data;
  });
  const send = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  const answerTo = (id) =>
    output
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .find((message) => message.id === id);
  send({
    id: 1,
    method: 'initialize',
    params: { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'test', version: '1' } },
  });
  send({ method: 'notifications/initialized' });
  send({ id: 2, method: 'tools/call', params: { name: 'browser_navigate', arguments: { url: await tools.signIn() } } });
  await expect.poll(() => answerTo(2)?.result.content[0].text, { timeout: 60_000 }).toContain('Signed in as Ada');
});

test('init keeps what the files hold, is safe to repeat, and leaves plain agent-browser signed in', async () => {
  const [repository, home] = [scratchFolder(), scratchFolder()];
  const read = (name) => readFileSync(join(repository, name), 'utf8');
  mkdirSync(join(repository, '.agents'));
  writeFileSync(join(repository, '.agents/setup'), '#!/bin/sh\nset -e\necho theirs\nexit 0\n');
  writeFileSync(join(repository, 'AGENTS.md'), 'Their notes');
  const browserSettings = join(home, '.agent-browser/config.json');
  mkdirSync(join(home, '.agent-browser'));
  writeFileSync(browserSettings, '{"colorScheme": "dark"}');
  chmodSync(COMMAND, statSync(COMMAND).mode | 0o111);
  symlinkSync(COMMAND, join(home, 'amp-profile'));
  const { token } = await tools.client.createToken();
  const env = tools.userEnv({ HOME: home, AMP_PROFILE_TOKEN: token, AMP_PROFILE_CDP_PORT: String(await freePort()) });
  const inOrb = (script) => shell(script, { cwd: repository, env: { ...env, PATH: `${home}:${env.PATH}` } });
  onTestFinished(() => inOrb('agent-browser close; amp-profile stop'));

  expect((await inOrb('amp-profile init')).stdout).toMatch(/multiplayer guard works only if the host calls it/);
  expect(JSON.parse((await inOrb('amp-profile init --json')).stdout).changed).toEqual([]);
  expect(read('AGENTS.md')).toMatch(/^Their notes\n\n.*amp profile use/);

  expect(read('.agents/skills/amp-profile/SKILL.md')).toMatch(/^---\nname: amp-profile\n.*amp-profile ask /s);

  const threads = (await tools.client.listThreads()).length;
  expect(await inOrb('.agents/setup && .agents/setup')).toMatchObject({ status: 0, stdout: 'theirs\ntheirs\n' });
  expect(await tools.client.listThreads()).toHaveLength(threads);
  expect(JSON.parse(readFileSync(browserSettings, 'utf8'))).toEqual({
    colorScheme: 'dark',
    cdp: env.AMP_PROFILE_CDP_PORT,
  });
  await inOrb('.agents/resume && .agents/resume');
  await expect.poll(() => tools.client.listThreads()).toHaveLength(threads + 1);
  const browse = `(. ~/.profile; amp profile use Work) && agent-browser open '${await tools.signIn()}' && agent-browser get title`;
  expect(await inOrb(browse)).toMatchObject({ status: 0, stdout: expect.stringMatching(/^Signed in as Ada$/m) });
});
