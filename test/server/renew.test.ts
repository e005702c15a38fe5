import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { startServer } from '../support/server.ts';

const WRITES = { readOnly: false, renew: false };
const RENEWS = { readOnly: true, renew: true };
const READS = { readOnly: true, renew: false };

let server, client;

beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server.close());
beforeEach(async () => {
  ({ client } = await server.addUser());
  for (const name of ['Work', 'Demo']) await client.createProfile({ name, allowAgent: true });
});

const expectRefusal = (call) =>
  expect(call).rejects.toMatchObject({ code: 'forbidden', message: expect.stringContaining('leave out --renew') });

test('P8: the owner gives and takes renew, which implies read-only', async () => {
  const { id, orbToken, ...created } = await client.createThread({ profile: 'Work', renew: true });
  expect(created).toMatchObject(RENEWS);
  for (const [patch, terms] of [
    [{ title: 'Unrelated' }, RENEWS],
    [{ renew: false }, READS],
    [{ renew: true, readOnly: false }, RENEWS],
    [{ readOnly: true }, READS],
    [{ renew: true }, RENEWS],
    [{ readOnly: false }, WRITES],
    [{ renew: false }, WRITES],
  ]) {
    expect(await client.updateThread(id, patch)).toMatchObject(terms);
    expect(await server.client(orbToken).assignment()).toMatchObject(terms);
  }
});

test("P8: an orb sets and lifts its own terms, until the owner's replace them", async () => {
  const { id, orbToken } = await client.createThread({ profile: 'Work' });
  const choose = (choice) => server.client(orbToken).chooseProfile({ profile: 'Work', ...choice });
  expect(await choose({ readOnly: true })).toMatchObject(READS);
  expect(await choose({ renew: true })).toMatchObject(RENEWS);
  expect(await choose({})).toMatchObject(RENEWS);
  expect(await choose({ profile: 'Demo' })).toMatchObject(WRITES);
  expect(await choose({ renew: true })).toMatchObject(RENEWS);
  expect(await client.updateThread(id, { renew: false })).toMatchObject(READS);
  await expectRefusal(choose({ renew: true }));
});

test('P8: an orb narrows the terms that its thread was given, and never widens them', async () => {
  const renewing = server.client((await client.createThread({ profile: 'Work', renew: true })).orbToken);
  expect(await renewing.chooseProfile({ profile: 'Work', readOnly: true })).toMatchObject(READS);
  expect(await renewing.chooseProfile({ profile: 'Demo', readOnly: false })).toMatchObject(RENEWS);

  const reading = server.client((await client.createThread({ profile: 'Work', readOnly: true })).orbToken);
  await expectRefusal(reading.chooseProfile({ profile: 'Demo', renew: true }));
  expect(await reading.assignment()).toMatchObject({ ...READS, profile: { name: 'Work' } });
});

test('P8 X6: the threads of an enrol token get at most its terms', async () => {
  const renewing = server.client((await client.createToken({ renew: true })).token);
  expect(await renewing.me()).toMatchObject(RENEWS);
  expect(await client.listTokens()).toContainEqual(expect.objectContaining({ kind: 'enrol', ...RENEWS }));
  expect(await renewing.createThread()).toMatchObject(RENEWS);
  expect(await renewing.createThread({ readOnly: false })).toMatchObject(RENEWS);
  expect(await renewing.createThread({ readOnly: true })).toMatchObject(READS);

  const reading = server.client((await client.createToken({ readOnly: true })).token);
  await expectRefusal(reading.createThread({ renew: true }));
  await expectRefusal(
    server.client((await reading.createThread()).orbToken).chooseProfile({ profile: 'Work', renew: true }),
  );
  await expect(client.createToken({ kind: 'user', renew: true })).rejects.toMatchObject({ code: 'bad_request' });
});
