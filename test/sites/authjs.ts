import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { Auth } from '@auth/core';
import Credentials from '@auth/core/providers/credentials';
import { fillLogin, PASSWORD, serve, submit } from './serve.ts';

const config = {
  secret: 'a secret for tests that is long enough',
  trustHost: true,
  providers: [
    Credentials({
      credentials: { username: {}, password: { type: 'password' } },
      authorize: ({ username, password }) => (password === PASSWORD ? { id: username, name: username } : null),
    }),
  ],
  // Large enough to be split into chunks, and of another number for each user.
  callbacks: {
    jwt: ({ token }) => ({ ...token, padding: randomBytes(token.name === 'ada' ? 3000 : 5500).toString('base64') }),
  },
};

/** Its own sign-in and sign-out pages. Every read of the session rewrites all of its chunks. */
export async function startAuthJs() {
  const site = await serve('authjs.test', (origin) => async (incoming, outgoing) => {
    if (!incoming.url.startsWith('/auth/')) return outgoing.end('Home');
    const body = incoming.method === 'POST' ? await buffer(incoming) : undefined;
    const response = await Auth(
      new Request(origin + incoming.url, { method: incoming.method, headers: incoming.headers, body }),
      config,
    );
    outgoing.writeHead(response.status, [...response.headers].flat()).end(await response.text());
  });
  return {
    ...site,
    login: (page, user) => fillLogin(page, `${site.origin}/auth/signin`, user).then(() => submit(page)),
    logout: (page) => page.goto(`${site.origin}/auth/signout`).then(() => submit(page)),
    who: async (page) => (await (await page.goto(`${site.origin}/auth/session`)).json())?.user?.name ?? '',
  };
}
