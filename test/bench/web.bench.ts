import { setTimeout as sleep } from 'node:timers/promises';
import { startOrb } from '../support/orb.ts';
import { startServer } from '../support/server.ts';
import { startSite } from '../support/site.ts';
import { desktopShows, launchViewer, onDesktop, signedInPage } from '../support/web.ts';
import { median, quantile, report, withCleanUp } from './measure.ts';
import { makeProfile, makeSites } from './profiles.ts';

const WHITE = [255, 255, 255];
const TEXT = `<body style="margin:0;background:#fff"><script>document.write('<p>' + 'Some words to read. '.repeat(150))</script>`;
const MOVING = `${TEXT}<style>@keyframes go { to { translate: 900px } }</style>
  <div style="width:200px;height:200px;background:#c33;animation:go 2s linear infinite"></div>`;
const FLIPPING = `${TEXT}<script>onmousedown = () => document.body.style.background = (window.on = !window.on) ? '#ccf' : '#fff'</script>`;

/** Notes, by the viewer's clock, each press of the mouse and each frame that is drawn. */
function noteTimes() {
  Object.assign(window, { presses: [], draws: [] });
  addEventListener('mousedown', ({ timeStamp }) => presses.push(timeStamp), true);
  const { prototype } = ImageBitmapRenderingContext;
  const draw = prototype.transferFromImageBitmap;
  prototype.transferFromImageBitmap = function (image) {
    draw.call(this, image);
    draws.push(performance.now());
  };
}

await withCleanUp(async (closing) => {
  const [server, site, browser] = [
    closing(await startServer()),
    closing(await startSite()),
    closing(await launchViewer()),
  ];
  const { client } = await server.addUser();
  const { id } = await makeProfile(client, 'Work', makeSites(200));
  const orb = closing(await startOrb(client, { profile: 'Work' }));
  const page = await signedInPage(browser, client, `/threads/${orb.thread.id}/desktop`);
  await page.evaluate(noteTimes);
  const show = async (html) => {
    await page.getByLabel('Address').fill(site.url('page.test', '/', { html }));
    await page.keyboard.press('Enter');
    await desktopShows(page, WHITE);
    await sleep(1500);
    await page.evaluate(() => draws.splice(0).length);
  };

  await show(MOVING);
  await sleep(4000);
  const drawn = await page.evaluate(() => draws);
  report('Desktop, a moving page', (1000 * (drawn.length - 1)) / (drawn.at(-1) - drawn[0]), 'frames a second', {
    atLeast: 30,
  });

  await show(FLIPPING);
  const point = await onDesktop(page, 600, 600);
  for (let round = 0; round < 30; round++) {
    await page.mouse.click(...point);
    await sleep(300);
  }
  const delays = await page.evaluate(() => presses.map((at) => draws.find((drawnAt) => drawnAt > at) - at));
  report('Desktop, a click until its frame is drawn, median', median(delays), 'ms', { atMost: 100 });
  report('the slowest of 30', quantile(delays, 1), 'ms');
  await page.goto('about:blank');
  await orb.close();

  for (let index = 1; index < 100; index++) await client.forkProfile(id, { name: `Copy-${index}` });
  const open = async () => {
    await page.goto('about:blank');
    await page.goto(`${server.url}/settings/profiles`, { waitUntil: 'commit' });
    const painted = () =>
      document.querySelectorAll('[role=switch]').length === 200 &&
      new Promise((done) => setTimeout(() => done(performance.now())));
    return (await page.waitForFunction(painted)).jsonValue();
  };
  const [cold, warm] = [[], []];
  for (let round = 0; round < 3; round++) {
    await page.goto('about:blank');
    await server.restart();
    await sleep(1000);
    cold.push(await open());
    warm.push(await open(), await open());
  }
  report('Settings, 100 profiles signed in to 200 sites each', median(warm), 'ms', { atMost: 500 });
  report('the same, first after a restart of the server', median(cold), 'ms', { atMost: 500 });
});
