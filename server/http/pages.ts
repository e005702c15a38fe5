import { fileURLToPath } from 'node:url';
import files from '@fastify/static';
import * as z from 'zod';
import type { App } from './app-type.ts';
import { ANYONE } from './authentication.ts';

const ACCOUNT_PAGES = ['/', '/threads/*', '/requests/*', '/sign-in-again/*', '/settings', '/settings/*'];
/** The profile list is the pages' slowest request, so it starts while the browser loads the script. */
const PRELOAD = '</v1/profiles>; rel=preload; as=fetch; crossorigin';

/** Serves the web app's static files, which contain no user data. */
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
  // A host may embed this page in an iframe. It authenticates only by its link and never by the session cookie, so
  // clickjacking gains nothing.
  app.get('/desktop/:id', options, (_request, reply) => {
    const policy = String(reply.getHeader('content-security-policy')).replace(
      "frame-ancestors 'self'",
      'frame-ancestors *',
    );
    reply.raw.removeHeader('x-frame-options');
    return reply.header('content-security-policy', policy).sendFile('index.html');
  });
}
