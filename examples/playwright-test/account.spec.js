// ACCOUNT_URL=https://example.com/account amp-profile run --profile Work -- npx playwright test
import { expect } from '@playwright/test';
import { liveTest, test } from './fixtures.js';

test('is signed in, on a copy', async ({ page }) => {
  await page.goto(process.env.ACCOUNT_URL);
  await expect(page).toHaveTitle(/Signed in/);
});

liveTest('is signed in, on the profile itself', async ({ page }) => {
  await page.goto(process.env.ACCOUNT_URL);
  await expect(page).toHaveTitle(/Signed in/);
});
