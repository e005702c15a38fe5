import { setTimeout as sleep } from 'node:timers/promises';

/** Long enough for both machines to fall idle, as they are before a real sign-in. */
const REST_MS = 30;
let serial = 0;

/**
 * Milliseconds from a script's write in one page to the event in the other, by the pages' own clocks.
 * `carry` is what a peer has to do in between.
 */
export async function cross(from, to, kind, name, carry) {
  const value = `value-${++serial}`;
  await to.evaluate((kind) => {
    const [target, event] = kind === 'cookie' ? [cookieStore, 'change'] : [window, 'storage'];
    window.arrival = new Promise((done) =>
      target.addEventListener(event, () => done(performance.timeOrigin + performance.now()), { once: true }),
    );
  }, kind);
  const arrival = to.evaluate(() => window.arrival);
  await sleep(REST_MS);
  const sent = await from.evaluate(
    ([kind, name, value]) => {
      const now = performance.timeOrigin + performance.now();
      if (kind === 'cookie') document.cookie = `${name}=${value}`;
      else localStorage.setItem(name, value);
      return now;
    },
    [kind, name, value],
  );
  await carry?.();
  return (await arrival) - sent;
}

/** Takes turns between the ways, so that a slow moment of the machine hits them all alike. */
export async function sampleInTurns(ways, rounds, warmUp = 10) {
  const samples = Object.fromEntries(Object.keys(ways).map((name) => [name, []]));
  for (let round = -warmUp; round < rounds; round++) {
    for (const [name, way] of Object.entries(ways)) {
      const sample = await way();
      if (round >= 0) samples[name].push(sample);
    }
  }
  return samples;
}

/** For a page: 1,000 local storage writes a second. */
export function writeWithoutPause() {
  const began = performance.now();
  let writes = 0;
  setInterval(() => {
    while (writes < performance.now() - began) localStorage.setItem(`key-${writes % 50}`, ++writes);
  }, 4);
}
