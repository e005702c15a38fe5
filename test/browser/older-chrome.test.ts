import { describe, expect, test } from 'vitest';
import { addPassword, passwordsOf } from '../support/password-manager.ts';
import { problemsOf, useSavingFleet } from '../support/saving-fleet.ts';
import { put, records, richData } from '../support/site-data.ts';

const OLDER = { AMP_PROFILE_CHROME: process.env.OLDER_CHROME };

describe.runIf(process.env.OLDER_CHROME)('beside a Chrome of an older major version', () => {
  const newWorld = useSavingFleet();

  test('S8 S2 the newer one gets all that the older one saved, and only its change holds a site back', async () => {
    const { startOrb, url } = await newWorld();
    const older = await startOrb(OLDER);
    const written = { ...(await older.visit(url('rich.test'), richData, 'old')), caches: [] };
    await older.visit(url('changed.test'), put, ['by', 'older']);
    await addPassword(older, url('login.test'), 'ada', 'one');
    await older.run('stop');

    const newer = await startOrb();
    expect(await newer.visit(url('rich.test'), richData)).toEqual(written);
    await newer.visit(url('changed.test'), put, ['by', 'newer']);
    await addPassword(newer, url('login.test'), 'bob', 'two');
    await newer.run('save');

    const another = await startOrb(OLDER);
    expect(await problemsOf(another)).toEqual(['held_back changed.test']);
    expect(await another.visit(url('rich.test'), richData)).toEqual(written);
    await expect.poll(() => passwordsOf(another)).toEqual(['ada one', 'bob two']);
    await another.visit(url('changed.test'), put, ['by', 'another']);
    await another.run('stop');
    expect(await (await startOrb()).visit(url('changed.test'), records)).toEqual({ by: 'newer' });
  });

  test('S8 an orb whose Chrome is swapped for the older one, and back, loses nothing', async () => {
    const { startOrb, url } = await newWorld();
    const a = await startOrb();
    const newer = { AMP_PROFILE_CHROME: a.env.AMP_PROFILE_CHROME };
    await a.visit(url('a.test', '/', { set: 'sid=1; HttpOnly' }), () => localStorage.setItem('theme', 'dark'));
    const written = await a.visit(url('a.test'), richData, 'new');
    await addPassword(a, url('login.test'), 'ada', 'one');

    for (const [chrome, problems] of [
      [OLDER, ['held_back a.test']],
      [newer, []],
    ]) {
      await a.run('stop');
      Object.assign(a.env, chrome);
      await a.start();
      expect(await problemsOf(a)).toEqual(problems);
      expect(await a.holds(await a.open(url('a.test')), 'a.test')).toEqual({ sid: '1', theme: 'dark' });
      await expect.poll(() => passwordsOf(a)).toEqual(['ada one']);
    }
    expect(await a.visit(url('a.test'), richData)).toMatchObject({ ...written, caches: expect.any(Array) });
  });
});
