import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { authenticate } from '../../server/accounts/callers.ts';
import { Enrolment } from '../../server/accounts/enrolment.ts';
import { readConfig } from '../../server/config/config.ts';
import { runHousekeeping } from '../../server/maintenance/housekeeping.ts';
import { openServices } from '../../server/services.ts';
import { migrate, storedFormat } from '../../server/store/migrate.ts';
import { MIGRATIONS } from '../../server/store/schema/migrations.ts';
import { MAX_ACTIVITY_ENTRIES } from '../../server/store/tables/activity.ts';
import { slices } from '../../server/util/slices.ts';
import { keyOf } from '../../shared/model/item.ts';
import { FINAL_UPLOAD_MS } from '../../shared/model/limits.ts';
import { MAX_LIVE_THREADS, MAX_PROFILES } from '../../shared/model/user-limits.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { startPostgres } from '../support/postgres.ts';
import { entry } from '../support/wire-orb.ts';
import { guardSteps, runGuardSteps } from './guard-model.ts';

describe.each(['SQLite', 'PostgreSQL'])('the store contract on %s', (kind) => {
  const folder = mkdtempSync(join(tmpdir(), 'amp-profile-store-'));
  let postgres, services, store, nodes;
  let users = 0;

  beforeAll(async () => {
    postgres = kind === 'PostgreSQL' ? await startPostgres() : undefined;
    const env = {
      AMP_PROFILE_DATA_DIR: join(folder, 'data'),
      AMP_PROFILE_KEY_FILE: join(folder, 'key'),
      DATABASE_URL: await postgres?.newDatabase(),
    };
    services = await openServices(readConfig(env));
    ({ store } = services);
    // Each has its own connections, so that only the database keeps their calls apart.
    nodes = postgres
      ? [services, await openServices(readConfig(env)), await openServices(readConfig(env))]
      : [services];
  });
  afterAll(async () => {
    await Promise.all(nodes.map((node) => node.store.close()));
    await postgres?.close();
    rmSync(folder, { recursive: true });
  });

  const newUser = async () => (await services.users.add(`user-${++users}`)).id;
  const newProfile = async () => services.profiles.create(await newUser(), { name: 'Work' });
  const held = (name, value) => ({ item: entry('a.test', name, value), born: 0 });
  const written = (site, version, count, put, remove = []) => ({
    head: { site, version, epoch: 0, size: 1, count, signedInUntil: Number.MAX_SAFE_INTEGER, updatedAt: 1 },
    put,
    remove,
  });
  const commit = (profileId, seq, fields) =>
    store.sites.commit({ profileId, seq, sites: [], receipts: [], activity: [], notable: false, ...fields });
  const later = async (ms, work) => {
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + ms });
    return work().finally(() => vi.useRealTimers());
  };

  test('L2: items come back exactly, and are replaced and removed by key', async () => {
    const { id } = await newProfile();
    const odd = [held('\ud800', '\0'), held('\ud801', '\udc00')];
    const many = Array.from({ length: 1200 }, (_, n) => held(`n${n}`, 'x'));
    await commit(id, 0, { sites: [written('a.test', 'v1', 1202, [...odd, ...many])] });
    const remove = many.slice(1).map(({ item }) => keyOf(item));
    await commit(id, 1, {
      sites: [written('a.test', 'v2', 3, [held('n0', 'y')], remove), written('b.test', 'v3', 0, [])],
    });
    const [site, ...others] = await store.sites.read(id, ['a.test', 'absent.test']);
    expect([site.head.version, new Set(site.items), others]).toEqual(['v2', new Set([...odd, held('n0', 'y')]), []]);
  });

  test('a head lists only the sites that were written since', async () => {
    const { id } = await newProfile();
    for (const [seq, site] of ['a.test', 'b.test'].entries())
      await commit(id, seq, { sites: [written(site, 'v', 0, [])] });
    expect(await store.sites.head(id, 1)).toMatchObject({ seq: 2, sites: [{ site: 'b.test' }] });
    expect((await store.sites.head(id, -1)).sites).toHaveLength(2);
  });

  test('D1: of commits on the same state exactly one is written, whole, and the others in its group are unharmed', async () => {
    const [{ id }, other] = [await newProfile(), await newProfile()];
    const kept = (name) => [[name, 'connection', { epoch: 0, refused: [], tooLarge: [] }]];
    const attempt = (name) =>
      commit(id, 0, {
        sites: [written(name, 'v', 0, [])],
        receipts: [{ site: 'a.test', threadId: 't', history: kept(name) }],
      });
    expect(await Promise.all([attempt('first'), attempt('second'), commit(other.id, 0, {})])).toEqual([
      true,
      false,
      true,
    ]);
    expect(await attempt('late')).toBe(false);
    expect((await store.sites.head(id, -1)).sites).toMatchObject([{ site: 'first' }]);
    expect(await store.sites.receipts(id, 'a.test', 't')).toEqual(kept('first'));
  });

  test('H4: the log keeps its newest entries, in order', async () => {
    const { id } = await newProfile();
    const activity = Array.from({ length: MAX_ACTIVITY_ENTRIES + 5 }, (_, n) => ({
      at: 1,
      kind: 'signed-in',
      site: `${n}`,
      threadId: null,
    }));
    await commit(id, 0, { activity });
    expect(await store.tables.activity.read(id)).toEqual(activity.slice(5).reverse());
  });

  test("an owner's transaction that fails leaves nothing", async () => {
    const profile = await newProfile();
    const failing = store.withUserLock(profile.ownerId, async ({ profiles }) => {
      await profiles.update({ ...profile, allowAgent: true });
      throw new ServiceError('forbidden', 'No.');
    });
    await expect(failing).rejects.toThrow('No.');
    expect(await services.profiles.find(profile.ownerId, 'work')).toEqual(profile);
  });

  test('X4: a deleted profile has no key and takes no commit, and housekeeping finishes a delete that was cut off', async () => {
    const [deleted, cutOff, kept] = [await newProfile(), await newProfile(), await newProfile()];
    await services.profiles.delete(deleted.ownerId, 'Work');
    await store.tables.profiles.delete(cutOff.id);
    await expect(commit(deleted.id, 0, {})).rejects.toThrow('deleted');
    expect(await commit(cutOff.id, 0, {})).toBe(false);
    await later(2 * 3_600_000, () => runHousekeeping(services));
    const keyed = await store.keyring.profileIds(Number.MAX_SAFE_INTEGER);
    expect([deleted, cutOff, kept].map(({ id }) => keyed.includes(id))).toEqual([false, false, true]);
  });

  test('X1: the time to hand in starts when the orb is told, and ends ten minutes later', async () => {
    const { id, ownerId: userId } = await newProfile();
    const thread = await services.threads.create({ kind: 'user', userId }, { profile: id });
    const orb = await authenticate(store.tables, thread.orbToken, 'header');
    await services.orbs.recordMayHold(orb, id);
    await services.threads.update(userId, thread.id, { profile: null });
    const handInAfter = (ms) => later(ms, async () => (await services.orbs.currentAccess(orb)).assignment.handIn);
    expect(await handInAfter(5 * FINAL_UPLOAD_MS)).toEqual([id]);
    expect(await handInAfter(5.5 * FINAL_UPLOAD_MS)).toEqual([id]);
    expect(await handInAfter(6 * FINAL_UPLOAD_MS)).toEqual([]);
    expect((await services.threads.get(userId, thread.id)).clearing).toBe(true);
  });

  test('P8 X1: a thread with renew hands in only renewals, whatever its terms are by then', async () => {
    const { id, ownerId: userId } = await newProfile();
    const standingsOf = async (terms) => {
      const thread = await services.threads.create({ kind: 'user', userId }, { profile: id, ...terms });
      const orb = await authenticate(store.tables, thread.orbToken, 'header');
      const assigned = await services.orbs.recordMayHold(orb, id);
      await services.threads.update(userId, thread.id, { profile: null, readOnly: false });
      const left = await services.orbs.currentAccess(orb);
      return [assigned.renewalsOnly, left.assignment.handIn, left.renewalsOnly];
    };
    expect(await standingsOf({ renew: true })).toEqual([[id], [id], [id]]);
    expect(await standingsOf({ readOnly: true })).toEqual([[], [], []]);
    expect(await standingsOf({})).toEqual([[], [id], []]);
  });

  test('X7: a sign-in link works once, even when used twice at once, and not after it has expired', async () => {
    const userId = await newUser();
    const [link, old] = [await services.tokens.signInLink(userId), await services.tokens.signInLink(userId)];
    const uses = await Promise.allSettled([1, 2, 3].map(() => services.tokens.signIn(link.secret)));
    expect(uses.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
    await expect(later(3_600_000, () => services.tokens.signIn(old.secret))).rejects.toThrow('expired');
  });

  test('G4: no order or interleaving of calls gets a private profile to a guest', async () => {
    const seen = new Set();
    const property = fc.asyncProperty(guardSteps, async (steps) => runGuardSteps(nodes, await newUser(), steps, seen));
    await fc.assert(property, { numRuns: kind === 'SQLite' ? 200 : 60, endOnFailure: true });
    expect([...seen]).toEqual(
      expect.arrayContaining(['shared', 'profile_in_use', 'profile_clearing', 'profile_not_multiplayer']),
    );
  });

  test('P9: an online orb that does not finish saving keeps its thread, until the owner discards its changes', async () => {
    const { threads, orbs } = services;
    const { id: profile, ownerId } = await newProfile();
    const { id, orbToken } = await threads.create({ kind: 'user', userId: ownerId }, { profile });
    await orbs.recordMayHold(await authenticate(store.tables, orbToken, 'header'), profile);
    vi.useFakeTimers({ toFake: ['performance'] });
    const online = vi.spyOn(store.presence, 'of').mockImplementation(async () => {
      vi.advanceTimersByTime(20_000);
      return new Map([[id, 1]]);
    });
    onTestFinished(() => {
      online.mockRestore();
      vi.useRealTimers();
    });
    await expect(threads.delete(ownerId, id)).rejects.toMatchObject({ code: 'profile_clearing' });
    expect(await threads.get(ownerId, id)).toMatchObject({ archived: true });
    await threads.delete(ownerId, id, { discard: true });
    expect(await threads.list(ownerId)).toEqual([]);
  });

  /** Six calls at once, spread over the nodes. Gives the error code of each, or `done`. */
  const race = (call) =>
    Promise.all(
      Array.from({ length: 6 }, (_, n) =>
        call(nodes[n % nodes.length], n).then(
          () => 'done',
          (error) => error.code,
        ),
      ),
    );
  const winners = (outcomes) => outcomes.filter((outcome) => outcome === 'done').length;

  test("X8: orbs that enrol at once, and a host that makes their thread, give one thread for the host's ID", async () => {
    const userId = await newUser();
    for (let round = 0; round < 10; round++) {
      const externalId = `T-${round}`;
      const oidc = { verify: async () => ({ user: userId, externalId, issuedAt: Date.now() / 1000 + 60 }) };
      const outcomes = await race((node, n) =>
        n === 5
          ? node.threads.create({ kind: 'user', userId }, { externalId })
          : new Enrolment(node.store, oidc).enrol(''),
      );
      expect(outcomes.filter((outcome) => !['done', 'name_taken'].includes(outcome))).toEqual([]);
      expect(await services.threads.list(userId, externalId)).toHaveLength(1);
    }
  });

  test('X6 X7: calls at once leave one admin token, and one session for a link', async () => {
    const secrets = [];
    await race(async ({ tokens }) => secrets.push(await tokens.replaceAdminToken()));
    expect(winners(await race((_, n) => authenticate(store.tables, secrets[n], 'header')))).toBe(1);
    const { secret } = await services.tokens.signInLink(await newUser());
    expect(winners(await race(({ tokens }) => tokens.signIn(secret)))).toBe(1);
  });

  test('D4: calls at once do not get past the limit on profiles, which is refused by name', async () => {
    const { ownerId, ...first } = await newProfile();
    await store.withUserLock(ownerId, async ({ profiles }) => {
      for (let n = 2; n < MAX_PROFILES; n++)
        await profiles.insert({ ...first, ownerId, id: `prf_${n}`, name: `Filler-${n}` }, services.sites.neverSyncHash);
    });
    const add = ({ profiles }, n) =>
      n % 2 ? profiles.create(ownerId, { name: `New-${n}` }) : profiles.fork(ownerId, 'Work', { name: `New-${n}` });
    expect(winners(await race(add))).toBe(1);
    const { orbToken } = await services.threads.create({ kind: 'user', userId: ownerId }, {});
    const orb = await authenticate(store.tables, orbToken, 'header');
    for (const call of [
      () => add(services, 6),
      () => add(services, 7),
      () => services.suggestions.suggest(orb, 'More'),
    ])
      await expect(call()).rejects.toMatchObject({
        code: 'too_large',
        message: expect.stringContaining('500 profiles'),
      });
  });

  test('D4: nor past the limit on live threads, to which archived ones do not count', async () => {
    const userId = await newUser();
    const create = ({ threads }) => threads.create({ kind: 'user', userId }, {});
    const { id } = await create(services);
    const row = await store.engine.db.selectFrom('threads').selectAll().where('id', '=', id).executeTakeFirst();
    const fillers = Array.from({ length: MAX_LIVE_THREADS - 2 }, (_, n) => ({ ...row, id: `thr_${n}` }));
    for (const rows of slices(fillers)) await store.engine.db.insertInto('threads').values(rows).execute();
    expect(winners(await race(create))).toBe(1);
    await services.threads.update(userId, id, { archived: true });
    await create(services);
    for (const call of [() => create(services), () => services.threads.update(userId, id, { archived: false })])
      await expect(call()).rejects.toMatchObject({
        code: 'too_large',
        message: expect.stringContaining('10,000 live threads'),
      });
  });

  test('D6: a migration backs up first and is undone if it fails, and an older release refuses the result', async () => {
    const events = [];
    const backUp = async (version) => events.push(`backup of ${version}`);
    const adding = async ({ table }) => {
      events.push('migration');
      await table('added', ['id'], { id: 'text' });
    };
    const failing = (schema) => adding(schema).then(() => Promise.reject(new Error('cut off')));
    await expect(migrate(store.engine, backUp, [...MIGRATIONS, failing])).rejects.toThrow('cut off');
    expect(await storedFormat(store.engine)).toBe(MIGRATIONS.length);
    await migrate(store.engine, backUp, [...MIGRATIONS, adding]);
    expect(events.slice(2)).toEqual([`backup of ${MIGRATIONS.length}`, 'migration']);
    await expect(migrate(store.engine, backUp)).rejects.toThrow('upgrade the server');
  });
});
