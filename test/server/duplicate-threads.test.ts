import { expect, onTestFinished, test } from 'vitest';
import { authenticate } from '../../server/accounts/callers.ts';
import { Enrolment } from '../../server/accounts/enrolment.ts';
import { readConfig } from '../../server/config/config.ts';
import { hashSecret } from '../../server/crypto/ids.ts';
import { openServices } from '../../server/services.ts';
import { migrate } from '../../server/store/migrate.ts';
import { openStorage } from '../../server/store/open.ts';
import { MIGRATIONS } from '../../server/store/schema/migrations.ts';
import { Keyring } from '../../server/store/tables/keyring.ts';
import { startPostgres } from '../support/postgres.ts';
import { scratchFolder } from '../support/tools.ts';

const [USER, PRIVATE] = ['usr_1', 'prf_1'];
const onPrivate = { profileId: PRIVATE, assignedId: PRIVATE, mayHold: JSON.stringify([{ profileId: PRIVATE }]) };
/** Oldest first. */
const THREADS = {
  claimed: { externalId: 'T-1', enrolTokenId: 'tok_enrol' },
  first: { externalId: 'T-1' },
  second: { externalId: 'T-1', ...onPrivate },
  shared: { externalId: 'T-2', multiplayer: true, exposure: 'shared' },
  exposed: { externalId: 'T-2', ...onPrivate },
  alone: { externalId: 'T-3', enrolTokenId: 'tok_enrol' },
};

/** A store of format 1 with these threads, opened by this release. */
async function upgraded(kind) {
  const folder = scratchFolder();
  const postgres = kind === 'PostgreSQL' ? await startPostgres() : undefined;
  onTestFinished(() => postgres?.close());
  const config = readConfig({
    AMP_PROFILE_DATA_DIR: `${folder}/data`,
    AMP_PROFILE_KEY_FILE: `${folder}/key`,
    DATABASE_URL: await postgres?.newDatabase(),
  });
  const { engine } = await openStorage(config);
  await migrate(engine, async () => {}, MIGRATIONS.slice(0, 1));
  await (await Keyring.unlock(engine, config)).create(PRIVATE);
  let createdAt = 0;
  const insert = (table, row) =>
    engine.db
      .insertInto(table)
      .values({ ...row, createdAt: ++createdAt })
      .execute();
  const token = { userId: USER, readOnly: false, exposed: false, revoked: false };
  await insert('users', { id: USER, name: 'ada', lowerName: 'ada', profilesEnabled: true });
  await insert('profiles', {
    id: PRIVATE,
    ownerId: USER,
    name: 'Bank',
    lowerName: 'bank',
    allowAgent: true,
    allowMultiplayer: false,
    purgedFor: '',
    seq: 0,
  });
  await insert('tokens', { ...token, id: 'tok_enrol', hash: 'enrol', kind: 'enrol' });
  for (const [id, fields] of Object.entries(THREADS)) {
    await insert('tokens', { ...token, id: `tok_${id}`, hash: hashSecret(id), kind: 'orb', threadId: id });
    await insert('threads', {
      ...{ id, ownerId: USER, orbTokenId: `tok_${id}`, generation: 1, revision: 1, exposure: 'none', mayHold: '[]' },
      ...{ readOnly: false, orbReadOnly: false, multiplayer: false, archived: false, temporary: false, ...fields },
    });
  }
  await engine.close();
  const services = await openServices(config);
  onTestFinished(() => services.store.close());
  return services;
}

test.each(['SQLite', 'PostgreSQL'])(
  'X8 D6: twin threads on %s are separated with nothing lost, and shared together',
  async (kind) => {
    const { store, threads, orbs } = await upgraded(kind);
    const orbOf = (id) => authenticate(store.tables, id, 'header');
    const assignmentOf = async (id) => (await orbs.currentAccess(await orbOf(id))).assignment;
    const holdersOf = async (externalId) => (await threads.list(USER, externalId)).map(({ id }) => id);
    expect(await threads.list(USER)).toHaveLength(6);
    expect([await holdersOf('T-1'), await holdersOf('T-2')]).toEqual([['first'], ['shared']]);

    expect(await assignmentOf('second')).toMatchObject({ generation: 1, profile: { id: PRIVATE } });
    await expect(threads.update(USER, 'first', { multiplayer: true })).rejects.toThrow('Thread second belongs');
    await threads.delete(USER, 'second');
    await threads.update(USER, 'first', { multiplayer: true });

    expect(await assignmentOf('exposed')).toMatchObject({ profile: null, handIn: [PRIVATE] });
    for (const id of ['claimed', 'exposed'])
      await expect(orbs.choose(await orbOf(id), { profile: 'Bank' })).rejects.toMatchObject({ code: 'orb_was_shared' });

    const oidc = { verify: async () => ({ user: USER, externalId: 'T-3', issuedAt: Date.now() / 1000 }) };
    const { threadId } = await orbOf((await new Enrolment(store, oidc).enrol('')).orbToken);
    expect(threadId).not.toBe('alone');
    expect(await holdersOf('T-3')).toEqual([threadId]);
    expect(await assignmentOf('alone')).toMatchObject({ threadId: 'alone' });
  },
);
