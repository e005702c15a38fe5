import { expect, test } from 'vitest';
import { useFleet } from '../support/fleet.ts';
import { openTab, settle } from '../support/sign-ins.ts';

const fleet = useFleet();

const range = (length) => Array.from({ length }, (_, index) => index);
const session = 'sid=ada; HttpOnly; Max-Age=3600';

test.each([
  ['plain', ''],
  ['HttpOnly', '; HttpOnly'],
])('L9: a session outlasts 450 %s cookies of its own site, also in a new orb', async (kind, flag) => {
  const { a, b, site } = fleet;
  const host = `${kind.toLowerCase()}.test`;
  site.route('/account', ({ cookie }, response) => {
    if (!cookie.includes('sid=ada')) response.setHeader('set-cookie', 'sid=visitor; HttpOnly');
    return response.end('Account');
  });
  const page = await openTab(a, site.url(host, '/login', { set: session }));
  for (const batch of range(15)) {
    const set = range(30).map((index) => `c${batch}_${index}=1; Max-Age=3600${flag}`);
    await page.goto(site.url(host, '/', { set }));
  }
  await expect.poll(() => fleet.values(host)).toMatchObject({ c14_29: '1' });
  const joined = await fleet.startOrb();
  await joined.visit(site.url(host, '/account'));
  await settle(joined, a, b);
  for (const orb of [a, b, joined]) await expect.poll(async () => (await orb.cookieValues(host)).sid).toBe('ada');
  expect((await fleet.values(host)).sid).toBe('ada');
});

test('L9: 20 sign-ins outlast 4,000 tracker cookies in every orb', async () => {
  const { a, b, site } = fleet;
  const signIns = async (orb) =>
    (await orb.cookies()).filter(({ name, domain }) => name === 'sid' && domain.startsWith('app-')).length;
  const page = await openTab(a, 'about:blank');
  for (const index of range(20)) await page.goto(site.url(`app-${index}.test`, '/login', { set: session }));
  const set = range(40).map((index) => `t${index}=1; Max-Age=3600`);
  for (const index of range(100)) await page.goto(site.url(`tracker-${index}.test`, '/', { set }));
  await settle(a, b);
  await expect.poll(() => b.cookieValues('tracker-99.test')).toMatchObject({ t39: '1' });
  const joined = await fleet.startOrb();
  expect(await signIns(joined)).toBe(20);
  for (const orb of [a, b]) await expect.poll(() => signIns(orb)).toBe(20);
  await settle(a, b, joined);
  const state = await fleet.state();
  expect(range(20).filter((index) => state[`app-${index}.test`].items.length === 1)).toHaveLength(20);
});
