import { chromium } from 'playwright-core';
import { findChrome } from '../../agent/chrome/find.ts';
import { CHROME_ARGS } from './site.ts';

/** The person's own browser, in which they use the web app. */
export function launchViewer() {
  return chromium.launch({ executablePath: findChrome(process.env.AMP_PROFILE_CHROME), args: CHROME_ARGS });
}

/** A page of a new browser context, signed in as the client's user. */
export async function signedInPage(browser, client, path = '/', options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 860 }, ...options });
  page.setDefaultTimeout(20_000);
  await page.goto((await client.signInLink()).url);
  await page.getByRole('heading', { name: 'Threads', exact: true }).waitFor();
  if (path !== '/') await page.goto(client.url + path);
  return page;
}

/** Where a point of the orb's page lies in the viewer's. */
export async function onDesktop(page, x, y): Promise<[number, number]> {
  const canvas = page.getByRole('img', { name: "The page in the orb's Chrome" });
  const box = await canvas.boundingBox();
  const scale = box.width / (await canvas.evaluate(({ width }) => width));
  return [box.x + x * scale, box.y + y * scale];
}

/** Waits until the Desktop's picture has this colour, which JPEG may have shifted a little, near its bottom left. */
export function desktopShows(page, colour: [number, number, number]) {
  return page.waitForFunction((colour) => {
    const [canvas, probe] = [document.querySelector('canvas'), new OffscreenCanvas(1, 1).getContext('2d')];
    if (!canvas || document.querySelector('.veil.solid')) return false;
    probe.drawImage(canvas, 20, canvas.height - 20, 1, 1, 0, 0, 1, 1);
    const { data } = probe.getImageData(0, 0, 1, 1);
    return data[3] > 0 && colour.every((value, index) => Math.abs(data[index] - value) < 12);
  }, colour);
}
