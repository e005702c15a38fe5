import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePort } from '../support/server.ts';
import { PASSWORD, withPlainPages } from './serve.ts';

/** It deletes `sessionid` at logout, and also whenever it is shown a dead one. */
export async function startDjango() {
  const [port, folder] = [await freePort(), mkdtempSync(join(tmpdir(), 'amp-profile-django-'))];
  const args = ['-B', 'test/sites/django_site.py', port, join(folder, 'db'), PASSWORD];
  const child = spawn('/usr/bin/python3', args, { stdio: ['ignore', 'pipe', 'ignore'] });
  await Promise.race([
    once(child.stdout, 'data'),
    once(child, 'exit').then(() => Promise.reject(new Error('Django did not start; run .agents/setup --tests.'))),
  ]);
  const close = () => child.kill() && rmSync(folder, { recursive: true });
  return withPlainPages({ host: 'django.test', origin: `http://django.test:${port}`, close });
}
