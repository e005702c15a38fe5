// amp-profile run --profile Work -- node puppeteer.js https://example.com/account
import puppeteer from 'puppeteer-core';

const browser = await puppeteer.connect({ browserURL: process.env.CDP_URL });
const page = await browser.newPage();
await page.goto(process.argv[2]);
console.log(await page.title());
await page.close();
// close() would end the orb's Chrome.
await browser.disconnect();
