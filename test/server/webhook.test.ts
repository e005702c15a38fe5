import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { startServer } from '../support/server.ts';
import { orbOn } from '../support/wire-orb.ts';

const secret = `whsec_${randomBytes(24).toString('base64')}`;
let server, receiver, client, orb, posts, statuses;

beforeAll(async () => {
  receiver = createServer(async (request, response) => {
    posts.push({ headers: request.headers, body: await text(request) });
    const status = statuses.shift() ?? 204;
    if (status !== 'silence') response.writeHead(status).end();
  }).listen(0, '127.0.0.1');
  await once(receiver, 'listening');
  server = await startServer({
    AMP_PROFILE_WEBHOOK_URL: `http://127.0.0.1:${receiver.address().port}/hooks/hush`,
    AMP_PROFILE_WEBHOOK_SECRET: secret,
  });
});
afterAll(async () => {
  await server.close();
  receiver.close();
});
beforeEach(async () => {
  [posts, statuses] = [[], []];
  ({ client } = await server.addUser());
  await client.createProfile({ name: 'Work' });
  orb = server.client((await client.createThread({ profile: 'Work', title: 'Cart' })).orbToken);
});

/** The messages so far, once there are this many. Each is checked by the standard's own library. */
async function messages(count) {
  await expect.poll(() => posts.length, { timeout: 15_000 }).toBe(count);
  return posts.map(({ body, headers }) => new Webhook(secret).verify(body, headers));
}

test('P12: each event is posted once and signed, with no secret', async () => {
  const { id, link } = await orb.askToSignIn({ url: 'https://shop.test/reset?token=hush', reason: 'To pay' });
  await orb.askToSignIn({ url: 'https://shop.test/' });
  await messages(1);
  const other = await orbOn(client, 'Work');
  await other.signIn('shop.test', 'hush');
  await other.show('shop.test', 'login');
  await messages(2);
  await other.show('shop.test', 'login-page');
  await messages(3);
  await other.close();
  await orb.suggestProfile('Bank');

  expect(await messages(4)).toMatchObject([
    { type: 'sign_in.requested', id, link, host: 'shop.test', reason: 'To pay', profile: 'Work', thread: 'Cart' },
    { type: 'sign_in.resolved', id, outcome: 'signed_in' },
    { type: 'sign_in.expired', host: 'shop.test', text: expect.stringMatching(/shop\.test in .*Work has expired/) },
    { type: 'profile.suggested', profile: 'Bank', thread: 'Cart' },
  ]);
  expect(posts.map(({ body }) => body).join()).not.toMatch(/hush|ap[a-z]_[\w-]{20}/);
});

test('P12: in the text for a chat service, a reason makes no link, mention or markup', async () => {
  const reason = '` <!channel> @here <https://evil.test|bank> [bank](https://evil.test) www.evil.test';
  const { link } = await orb.askToSignIn({ url: 'https://shop.test/', reason });
  const [message] = await messages(1);
  expect(message.reason).toContain('<!channel> @here');
  expect(message.text.replace(link, '')).not.toMatch(/[<>@[\]]|:\/\/|evil\.test/);
  expect(message.text.match(/`/g)).toHaveLength(4);
});

test('P12: an address within a reason loses what could be a token', async () => {
  const reason = 'Stuck at https://ada:hush@shop.test/reset/hush?token=hush#hush since noon';
  await orb.askToSignIn({ url: 'https://shop.test/', reason });
  expect(await messages(1)).toMatchObject([{ reason: 'Stuck at https://shop.test since noon' }]);
  expect(posts[0].body).not.toContain('hush');
});

test('P12: a failed post is repeated under its ID, and a refused one is logged without its address', async () => {
  statuses = [503, 404];
  await orb.askToSignIn({ url: 'https://shop.test/' });
  await messages(2);
  expect(posts[1].headers['webhook-id']).toBe(posts[0].headers['webhook-id']);
  await expect.poll(() => server.output).toMatch(/status 404.*webhook not delivered/);
  expect(server.output).not.toMatch(/hush|shop\.test/);
});

test('P12: a webhook that never answers holds up neither a request nor the stop of the server', async () => {
  statuses = ['silence', 'silence'];
  const { id } = await orb.askToSignIn({ url: 'https://shop.test/' });
  await client.answerRequest(id, { outcome: 'done' });
  const types = (await messages(2)).map(({ type }) => type);
  expect(types.sort()).toEqual(['sign_in.requested', 'sign_in.resolved']);
  expect(await server.stop()).toBe(0);
  await server.start();
});
