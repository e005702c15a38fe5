import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, onTestFinished, test } from 'vitest';
import { classic, serveFlow } from '../sites/login-flows.ts';
import { useFleet } from '../support/fleet.ts';
import { COMMAND } from '../support/orb.ts';

const fleet = useFleet([]);

test('P12: an MCP client chooses a profile, meets a login page, asks, and goes on', async () => {
  const site = serveFlow(fleet.site, 'shop.test', classic('/login'));
  const orb = await fleet.newOrb({});
  const mcp = new Client({ name: 'test', version: '1' });
  await mcp.connect(new StdioClientTransport({ command: process.execPath, args: [COMMAND, 'mcp'], env: orb.env }));
  onTestFinished(() => mcp.close());
  const results = [];
  async function call(name, input = {}) {
    const result = await mcp.callTool({ name, arguments: input });
    results.push(result);
    return result.isError ? result.content[0].text : result.structuredContent;
  }
  const url = site.url();

  expect((await mcp.listTools()).tools).toHaveLength(5);
  expect(await call('list_profiles')).toMatchObject({ profiles: [{ name: 'Work', signedInSites: [] }] });
  expect(await call('ask_to_sign_in', { url })).toMatch(/has no profile/);
  expect(await call('use_profile', { name: 'Play' })).toMatch(/Play/);
  expect(await call('use_profile', { name: 'Work' })).toMatchObject({ profile: 'Work', cdpUrl: orb.cdpUrl });
  expect(await call('check_sign_in', { url })).toMatchObject({ isLoginPage: true });
  expect(await call('ask_to_sign_in', { url, timeoutSeconds: 0 })).toMatchObject({
    outcome: 'timeout',
    link: expect.stringContaining('/requests/'),
  });

  const asking = call('ask_to_sign_in', { url });
  const page = await orb.open(url);
  await page.fill('[name=p]', 'right');
  await page.click('button');
  expect(await asking).toMatchObject({ outcome: 'signed_in' });
  expect(await call('check_sign_in', { url })).toMatchObject({ isLoginPage: false });
  expect(await call('list_sites')).toMatchObject({ sites: [{ site: 'shop.test', state: 'signed_in' }] });
  const { sid } = await fleet.values('shop.test');
  for (const secret of [sid, orb.thread.orbToken]) expect(JSON.stringify(results)).not.toContain(secret);
});

test('P12: ask exits by its outcome, opens one tab, and waits through a restart of the server', async () => {
  const site = serveFlow(fleet.site, 'wiki.test', classic('/login'));
  const orb = await fleet.startOrb();
  const ask = (...args) => orb.cli('ask', site.url(), '--json', ...args);
  const { json } = await ask('--no-wait', '--reason', 'To read');
  expect(await ask('--timeout', '10ms')).toMatchObject({
    status: 1,
    json: { outcome: 'timeout' },
    stderr: expect.stringContaining(json.link),
  });
  const tabs = await (await fetch(`${orb.cdpUrl}/json/list`)).json();
  expect(tabs.filter(({ url }) => url.includes('wiki.test'))).toHaveLength(1);

  for (const [outcome, status] of [
    ['declined', 1],
    ['done', 0],
  ]) {
    const host = `${outcome}.test`;
    const waiting = orb.cli('ask', fleet.site.url(host), '--json');
    const find = async () => (await fleet.client.listRequests()).find((each) => each.host === host);
    await expect.poll(async () => (await find())?.tabs[orb.thread.id]).toBeTruthy();
    await fleet.server.restart();
    await fleet.client.answerRequest((await find()).id, { outcome });
    expect(await waiting).toMatchObject({ status, json: { outcome } });
  }
  expect(await ask('--timeout', 'soon')).toMatchObject({ status: 2 });
  expect((await orb.cli('ask', 'ftp://wiki.test/')).stderr).toMatch(/^[^\n]*not an http or https address[^\n]*\n$/);
  expect((await orb.cli('ask', 'http://localhost:3000/')).stderr).toMatch(/Loopback hosts are this orb's own/);
});
