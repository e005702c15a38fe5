import { test as base } from '@playwright/test';

/** Each test has a context of its own, which starts with the profile's cookies and local storage. Nothing flows back. */
export const test = base.extend({
  browser: [
    async ({ playwright }, use) => {
      const browser = await playwright.chromium.connectOverCDP(process.env.CDP_URL);
      await use(browser);
      await browser.close();
    },
    { scope: 'worker' },
  ],
  storageState: process.env.AMP_PROFILE_STORAGE_STATE,
});

/** Tests share the profile's own context: they have its site data too, and a rotated token flows back. */
export const liveTest = test.extend({
  context: ({ browser }, use) => use(browser.contexts()[0]),
  page: async ({ context }, use) => {
    const page = await context.newPage();
    await use(page);
    await page.close();
  },
});
