import { fileURLToPath } from 'node:url';
import files from '@fastify/static';
import * as z from 'zod';
import type { App } from './app-type.ts';
import { ANYONE } from './authentication.ts';

const ACCOUNT_PAGES = ['/', '/threads/*', '/settings', '/settings/*'];
/** The slowest thing that they fetch, which the server can work on while the browser starts the script. */
const PRELOAD = '</v1/profiles>; rel=preload; as=fetch; crossorigin';

/** The web app. Its files hold nothing of any user. */
export async function pageRoutes(app: App): Promise<void> {
  await app.register(files, { root: fileURLToPath(new URL('web', import.meta.url)), serve: false });
  const options = { config: ANYONE, schema: { hide: true } };

  app.get('/sign-in', options, (_request, reply) => reply.sendFile('index.html'));
  for (const page of ACCOUNT_PAGES) {
    app.get(page, options, (_request, reply) => reply.header('link', PRELOAD).sendFile('index.html'));
  }
  app.get(
    '/assets/:file',
    { ...options, schema: { hide: true, params: z.object({ file: z.string().regex(/^\w[\w-]*\.\w+$/) }) } },
    (request, reply) => reply.sendFile(request.params.file),
  );
  // A host may embed this one page. It works by its link alone and never by the cookie, so framing it gains nothing.
  app.get('/desktop/:id', options, (_request, reply) => {
    const policy = String(reply.getHeader('content-security-policy')).replace(
      "frame-ancestors 'self'",
      'frame-ancestors *',
    );
    reply.raw.removeHeader('x-frame-options');
    return reply.header('content-security-policy', policy).sendFile('index.html');
  });
}
