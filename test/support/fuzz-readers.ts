import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ClassicLevel } from 'classic-level';
import * as fc from 'fast-check';
import { readEntries } from '../../agent/chrome-files/leveldb/entries.ts';
import { LogReader, sequenceOf, writesOf } from '../../agent/chrome-files/leveldb/log.ts';
import { decodeKey, decodeText, encodeKey, encodeText } from '../../agent/chrome-files/local-storage/format.ts';

// A program of its own, so that a test can cap its memory and time. It mangles a real LevelDB for our own readers.

const folder = mkdtempSync(join(tmpdir(), 'amp-profile-fuzz-'));
const db = new ClassicLevel(folder, { keyEncoding: 'buffer', valueEncoding: 'buffer' });
const put = (n) => db.put(encodeKey('https://a.test/', `name${n}`), encodeText(`${n % 2 ? 'é€' : 'v'}`.repeat(n)));
for (let n = 0; n < 60; n++) await put(n);
await db.compactRange(Buffer.alloc(0), Buffer.from([255]));
for (let n = 50; n < 70; n++) await put(n);
await db.close();

const read = () => readEntries(folder, (key, value) => [decodeKey(key), decodeText(value)]).size;
const whole = read();
const files = readdirSync(folder).filter((name) => /\.log$|\.ldb$|^MANIFEST|^CURRENT/.test(name));
const edits = fc.array(
  fc.tuple(fc.nat(), fc.oneof(fc.uint8Array({ maxLength: 6 }), fc.constant([255, 255, 255, 255, 15]))),
  { minLength: 1, maxLength: 4 },
);
const outcomes = { whole, read: 0, refused: 0 };

const property = fc.property(
  fc.constantFrom(...files),
  edits,
  fc.option(fc.nat(), { freq: 2 }),
  (name, changes, cut) => {
    const original = readFileSync(join(folder, name));
    const bytes = Buffer.from(original);
    for (const [at, replacement] of changes) Buffer.from(replacement).copy(bytes, at % bytes.length);
    writeFileSync(join(folder, name), cut === null ? bytes : bytes.subarray(0, cut % bytes.length));
    // What follows a running Chrome's log must never throw. What reads a whole store may refuse it.
    for (const batch of new LogReader().records(bytes)) {
      sequenceOf(batch);
      for (const [key, value] of writesOf(batch)) [decodeKey(key), value && decodeText(value)];
    }
    try {
      read();
      outcomes.read++;
    } catch {
      outcomes.refused++;
    }
    writeFileSync(join(folder, name), original);
  },
);
try {
  fc.assert(property, {
    seed: Number(process.env.FUZZ_SEED ?? 1),
    numRuns: Number(process.env.FUZZ_RUNS ?? 2000),
    endOnFailure: true,
  });
} finally {
  rmSync(folder, { recursive: true });
}
console.log(JSON.stringify({ ...outcomes, peakMegabytes: process.resourceUsage().maxRSS / 1024 }));
