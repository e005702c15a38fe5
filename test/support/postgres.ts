import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { freePort } from './server.ts';

const DEBIAN = '/usr/lib/postgresql';
const newest = existsSync(DEBIAN) && readdirSync(DEBIAN).sort((a, b) => Number(b) - Number(a))[0];
const program = (name) => (newest ? join(DEBIAN, newest, 'bin', name) : name);

/** PostgreSQL refuses to run as root. */
const idOf = (flag) => Number(execFileSync('id', [flag, 'nobody']));
const account = process.getuid?.() === 0 ? { uid: idOf('-u'), gid: idOf('-g') } : {};

/** A real PostgreSQL of the test's own, on loopback. */
export async function startPostgres() {
  const folder = mkdtempSync(join(tmpdir(), 'amp-profile-postgres-'));
  if (account.uid) chownSync(folder, account.uid, account.gid);
  const options = { ...account, cwd: folder, env: { PATH: process.env.PATH, LC_ALL: 'C' } };
  await promisify(execFile)(
    program('initdb'),
    ['-D', folder, '-U', 'test', '-A', 'trust', '-E', 'UTF8', '--no-sync'],
    options,
  );
  const port = await freePort();
  const urlOf = (database) => `postgres://test@127.0.0.1:${port}/${database}`;
  let child;
  let databases = 0;
  const quitOnExit = () => child.kill('SIGQUIT');
  process.once('exit', quitOnExit);

  const postgres = {
    async start() {
      child = spawn(program('postgres'), ['-D', folder, '-p', `${port}`, '-h', '127.0.0.1', '-k', ''], {
        ...options,
        stdio: ['ignore', 'ignore', 'pipe'],
      });
      let log = '';
      await new Promise<void>((ready, failed) => {
        child.stderr.on('data', (data) => {
          log += data;
          if (log.includes('ready to accept connections')) ready();
        });
        child.once('exit', () => failed(new Error(`PostgreSQL ended: ${log}`)));
      });
      return postgres;
    },
    /** With no clean shutdown, so that the next start has to recover. */
    async crash() {
      if (child.kill('SIGQUIT')) await once(child, 'exit');
    },
    async query(url, text) {
      const client = new pg.Client(url);
      await client.connect();
      return (await client.query(text).finally(() => client.end())).rows;
    },
    /** The address of a new, empty database. */
    async newDatabase() {
      const name = `test_${++databases}`;
      await postgres.query(urlOf('postgres'), `create database ${name}`);
      return urlOf(name);
    },
    async close() {
      process.off('exit', quitOnExit);
      await postgres.crash();
      rmSync(folder, { recursive: true, force: true });
    },
  };
  return postgres.start();
}
