import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { onTestFinished } from 'vitest';
import { useFleet } from './fleet.ts';
import { runCommand } from './orb.ts';
import { CHROME_ARGS } from './site.ts';

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'amp-profile-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

export const shell = (script, options) =>
  new Promise((done) =>
    execFile('bash', ['-c', script], options, (error, stdout, stderr) =>
      done({ status: error?.code ?? 0, stdout, stderr }),
    ),
  );

/** A fleet with no orbs, a user at a shell, and a site whose page /account says who is signed in. */
export function useTools() {
  const fleet = useFleet([]);
  const userEnv = (more = {}) => ({
    PATH: [resolve('node_modules/.bin'), process.env.PATH].join(delimiter),
    HOME: process.env.HOME,
    TMPDIR: scratchFolder(),
    AMP_PROFILE_HOME: join(scratchFolder(), 'home'),
    AMP_PROFILE_URL: fleet.server.url,
    AMP_PROFILE_TOKEN: fleet.token,
    AMP_PROFILE_CHROME: process.env.AMP_PROFILE_CHROME,
    AMP_PROFILE_CHROME_ARGS: JSON.stringify(CHROME_ARGS),
    ...more,
  });
  return Object.assign(fleet, {
    userEnv,
    cli: (args, more, input) => runCommand(args, userEnv(more), input),
    /** Signs Work in, and returns the address of the page. */
    async signIn() {
      fleet.site.route('/account', ({ cookie }, response) => {
        response
          .setHeader('content-type', 'text/html')
          .end(`<title>${cookie === 'sid=ada' ? 'Signed in as Ada' : 'Log in'}</title>`);
      });
      const cookie = {
        kind: 'cookie',
        name: 'sid',
        value: 'ada',
        domain: 'app.test',
        path: '/',
        httpOnly: true,
        secure: false,
      };
      await fleet.client.importBatch('Work', { items: [cookie], passwords: [] });
      return fleet.site.url('app.test', '/account');
    },
  });
}
