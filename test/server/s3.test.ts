import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { S3 } from '@aws-sdk/client-s3';
import { expect, onTestFinished, test } from 'vitest';
import { hasSaved, saveSite } from '../support/saved.ts';
import { freePort, startServer } from '../support/server.ts';
import { orbOn } from '../support/wire-orb.ts';

const hasSeaweed = spawnSync('weed', ['version']).status === 0;
const [Bucket, accessKeyId, secretAccessKey] = ['chunks', 'test', 'test-secret'];
const keys = { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey };

async function startSeaweed() {
  const folder = mkdtempSync(join(tmpdir(), 'amp-profile-s3-'));
  const flags = [
    '-ip=127.0.0.1',
    '-ip.bind=127.0.0.1',
    `-dir=${folder}`,
    '-s3',
    '-s3.port.iceberg=0',
    '-master.telemetry=false',
    '-master.volumeSizeLimitMB=16',
  ];
  const ports = {};
  for (const part of ['master', 'volume', 'filer', 's3']) {
    ports[part] = await freePort();
    flags.push(`-${part}.port=${ports[part]}`, `-${part}.port.grpc=${await freePort()}`);
  }
  const child = spawn('weed', ['server', ...flags], {
    cwd: folder,
    stdio: 'ignore',
    env: { PATH: process.env.PATH, ...keys },
  });
  const exited = once(child, 'exit');
  const stop = () => child.kill('SIGKILL') && exited;
  onTestFinished(async () => {
    await stop();
    rmSync(folder, { recursive: true, force: true });
  });
  const endpoint = `http://127.0.0.1:${ports.s3}`;
  const s3 = new S3({
    endpoint,
    region: 'us-east-1',
    forcePathStyle: true,
    credentials: { accessKeyId, secretAccessKey },
  });
  await expect.poll(() => s3.createBucket({ Bucket }), { timeout: 70_000, interval: 500 }).toBeDefined();
  return { endpoint, stop, objects: async () => (await s3.listObjectsV2({ Bucket })).Contents ?? [] };
}

test.runIf(hasSeaweed)(
  'with SeaweedFS on PATH: chunks go to S3, and are forked, backed up and erased there',
  async () => {
    const { endpoint, objects, stop } = await startSeaweed();
    const server = await startServer({ AMP_PROFILE_S3_BUCKET: Bucket, AMP_PROFILE_S3_ENDPOINT: endpoint, ...keys });
    onTestFinished(() => server.close());
    const { client } = await server.addUser();
    await client.createProfile({ name: 'Work' });
    const text = 'saved '.repeat(200_000);
    await saveSite(server.url, await orbOn(client, 'Work'), 'shop.test', text);
    await client.forkProfile('Work', { name: 'Copy' });
    expect([(await objects()).length, existsSync(join(server.dataDir, 'chunks'))]).toEqual([2, false]);

    const file = join(server.folder, 'backup');
    await server.command(['backup', file]);
    for (const name of ['Work', 'Copy']) await client.deleteProfile(name);
    expect(await objects()).toEqual([]);
    await server.stop();
    await server.command(['restore', file]);
    await server.start();
    const orb = await orbOn(client, 'Copy');
    expect(await hasSaved(server.url, orb, text)).toBe(true);

    await stop();
    await expect(saveSite(server.url, orb, 'mail.test', 'more')).rejects.toThrow('S3 bucket');
    await orb.signIn('shop.test');
  },
);
