import { SignIn } from '../../shared/protocol/accounts.ts';
import { Link } from '../../shared/protocol/threads.ts';
import { SESSION_MS } from '../accounts/tokens.ts';
import { signInUrl } from '../config/config.ts';
import type { Services } from '../services.ts';
import { type App, NO_CONTENT } from './app-type.ts';
import { ANYONE, allow, callerOf, ownerOf } from './authentication.ts';
import { checkSameOrigin, originFor, sessionCookieName } from './origin.ts';

export function sessionRoutes(app: App, services: Services): void {
  const { tokens } = services;
  const name = sessionCookieName(services);
  const cookie = { path: '/', httpOnly: true, sameSite: 'strict', secure: name.startsWith('__Host-') } as const;

  app.post(
    '/v1/sign-in-links',
    { config: allow('user'), schema: { summary: 'Make a one-time link to the web app', response: { 200: Link } } },
    async (request) => {
      const { secret, expiresAt } = await tokens.signInLink(ownerOf(request));
      return { url: signInUrl(originFor(services, request), secret), expiresAt: new Date(expiresAt).toISOString() };
    },
  );
  app.post(
    '/v1/session',
    { config: ANYONE, schema: { summary: 'Trade a sign-in link for a cookie', body: SignIn, response: NO_CONTENT } },
    async (request, reply) => {
      checkSameOrigin(services, request);
      const secret = await tokens
        .signIn(request.body.token)
        .catch((error) => app.limitFailedAuth(request, reply, error));
      return reply
        .setCookie(name, secret, { ...cookie, maxAge: SESSION_MS / 1000 })
        .status(204)
        .send();
    },
  );
  app.delete(
    '/v1/session',
    {
      config: allow('user'),
      schema: { summary: 'Sign out: revoke the calling session or token', response: NO_CONTENT },
    },
    async (request, reply) => {
      const { userId, tokenId } = callerOf(request, 'user');
      await tokens.revoke(userId, tokenId);
      return reply.clearCookie(name, cookie).status(204).send();
    },
  );
}
