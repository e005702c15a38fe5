import { expect, onTestFinished } from 'vitest';

/** A tab that is closed when the test ends. */
export async function openTab(orb, url) {
  const page = await orb.open(url);
  onTestFinished(() => page.close().catch(() => {}));
  return page;
}

export const openTabs = (orbs, url) => Promise.all(orbs.map((orb) => openTab(orb, url)));

/** Cuts these orbs off from the server until they `arrive`, or the test ends. */
export async function goOffline(...orbs) {
  for (const orb of orbs) {
    orb.line.cut();
    onTestFinished(() => orb.line.state.isCut && orb.arrive());
    await orb.until({ connected: false });
  }
}

/** Returns once each orb has sent all that it has done, and has been sent what the others have done. */
export async function settle(...orbs) {
  for (const orb of [...orbs, ...orbs]) await orb.arrive();
}

/** The problems that `amp-profile status` shows for a site. */
export async function problemsOf(orb, site) {
  return (await orb.status()).problems.filter((problem) => problem.includes(site)).join('\n');
}

/** The kinds of a site's entries in the profile's log. */
export async function logOf(fleet, site, profile = 'Work') {
  return (await fleet.client.activityLog(profile)).filter((entry) => entry.site === site).map(({ kind }) => kind);
}

/** Waits until the profile and these orbs have exactly these cookies on a site. */
export async function expectCookies(fleet, orbs, site, values) {
  await expect.poll(() => fleet.values(site), { message: 'the profile' }).toEqual(values);
  for (const orb of orbs)
    await expect.poll(() => orb.cookieValues(site), { message: orb.thread.title }).toEqual(values);
}

export async function timed(work) {
  const startedAt = Date.now();
  return { result: await work(), ms: Date.now() - startedAt };
}
