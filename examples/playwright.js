// amp-profile run --profile Work -- node playwright.js https://example.com/account
import { chromium } from 'playwright-core';

const browser = await chromium.connectOverCDP(process.env.CDP_URL);
// Only Chrome's own context has the profile. browser.newContext() and browser.newPage() start signed out.
const page = await browser.contexts()[0].newPage();
await page.goto(process.argv[2]);
console.log(await page.title());
await page.close();
await browser.close();
