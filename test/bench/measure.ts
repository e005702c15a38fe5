import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export const quantile = (samples, share) =>
  samples.toSorted((a, b) => a - b)[Math.min(samples.length - 1, Math.floor(samples.length * share))];
export const median = (samples) => quantile(samples, 0.5);

/** Milliseconds. */
export async function time(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

const round = (number) => Number(number.toPrecision(3));

/** Prints a figure. With `against` it is judged as a ratio to that, otherwise as it is; `atMost` or `atLeast` is the target. */
export function report(what, value, unit, { against, atMost, atLeast } = {}) {
  const judged = against ? value / against.value : value;
  const ratio = against ? `, ${round(judged)} × ${against.what} (${round(against.value)} ${unit})` : '';
  const target =
    atMost !== undefined ? ['≤', atMost, judged <= atMost] : atLeast !== undefined && ['≥', atLeast, judged >= atLeast];
  const verdict = target ? `  [target ${target[0]} ${round(target[1])}: ${target[2] ? 'met' : 'MISSED'}]` : '';
  console.log(`${what}: ${round(value)} ${unit}${ratio}${verdict}`);
}

export function residentMegabytes(pid, field = 'VmRSS') {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
}

export function cpuMilliseconds(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8')
    .replace(/^.*\) /s, '')
    .split(' ')
    .slice(11, 13);
  return (Number(user) + Number(system)) * 10;
}

/** Per cent. */
export async function shareOfCore(pid, seconds) {
  const before = cpuMilliseconds(pid);
  const ms = await time(() => sleep(seconds * 1000));
  return (100 * (cpuMilliseconds(pid) - before)) / ms;
}

/** Runs a benchmark, and then its clean-ups in reverse, however it ends. */
export async function withCleanUp(benchmark) {
  const cleanUps = [];
  try {
    await benchmark((resource) => {
      cleanUps.unshift(resource);
      return resource;
    });
  } finally {
    for (const resource of cleanUps) await resource.close();
  }
}
