import { deepEqual, ok } from 'node:assert';
import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { askAgent } from '../../agent/control/client.ts';
import { SaveApi } from '../../agent/saves/transfer/save-api.ts';
import { startOrb, until, workerOf } from '../support/orb.ts';
import { startServer } from '../support/server.ts';
import { startSite } from '../support/site.ts';
import { fill, fillWithMessages, writeForever } from '../support/site-data.ts';
import { orbOn } from '../support/wire-orb.ts';
import { sampleInTurns } from './crossing.ts';
import { median, quantile, report, residentMegabytes, time, withCleanUp } from './measure.ts';

const PROFILES = [
  { name: '20 MB of messages', sites: 1, add: fillWithMessages, records: 14_000 },
  { name: '500 MB of messages in 25 sites', sites: 25, add: fillWithMessages, records: 14_000, isLarge: true },
  { name: '20 MB of noise', sites: 1, add: fill, records: 2000 },
  { name: '500 MB of noise in 1 site', sites: 1, add: fill, records: 50_000, isLarge: true },
].filter(({ name }) => name.startsWith(process.env.PROFILE ?? ''));

/** The most memory that a worker of this agent had while `work` ran. */
async function workerPeak(agentPid, work) {
  let peak = 0;
  const watch = setInterval(() => {
    try {
      peak = Math.max(peak, residentMegabytes(workerOf(agentPid), 'VmHWM'));
    } catch {}
  }, 20);
  await work().finally(() => clearInterval(watch));
  return peak;
}

/** How long each sign-in of another orb takes to be acknowledged and reach a third, while `work` runs. */
async function signInsDuring([from, to], work) {
  const samples = [];
  const state = { isOver: false };
  const working = work().finally(() => Object.assign(state, { isOver: true }));
  while (!state.isOver) {
    samples.push(await time(() => Promise.all([from.signIn('live.test', String(Math.random())), to.next('update')])));
    await sleep(10);
  }
  await working;
  return samples;
}

/** Four streams for each of ten orbs. On a thread of their own, and unread, since real ones have their own machines. */
function download(url, token, ids) {
  const streams = () => {
    const { url, token, ids } = process.getBuiltinModule('node:worker_threads').workerData;
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    const onAnswer = (response) => process.getBuiltinModule('node:assert').equal(response.resume().statusCode, 200);
    for (let n = 0; n < 40; n++)
      process
        .getBuiltinModule('node:http')
        .request(url, { method: 'POST', headers, agent: false }, onAnswer)
        .end(JSON.stringify({ ids }));
  };
  return once(new Worker(`(${streams})()`, { eval: true, workerData: { url, token, ids } }), 'exit');
}

function reportSignIns(what, during, quiet) {
  for (const [which, share] of Object.entries({ median: 0.5, p99: 0.99 }))
    report(`${what}, ${which}`, quantile(during, share), 'ms', {
      against: { what: 'alone', value: quantile(quiet, share) },
    });
}

for (const { name, sites, add, records, isLarge } of PROFILES) {
  await withCleanUp(async (closing) => {
    const [server, site] = [closing(await startServer()), closing(await startSite())];
    const { client } = await server.addUser();
    const [full] = await Promise.all(
      ['Full', 'Empty', 'Live'].map((name) => client.createProfile({ name, allowAgent: true })),
    );
    const live = [closing(await orbOn(client, 'Live')), closing(await orbOn(client, 'Live'))];
    const orb = closing(await startOrb(client, { profile: 'Full' }, { env: { AMP_PROFILE_SAVE_SECONDS: '9999' } }));
    const ask = (request) => askAgent(orb.home, request);
    const save = async () => (await ask({ command: 'save' })).saves.lastSave;
    for (let n = 0; n < sites; n++) await orb.visit(site.url(`site-${n}.test`), add, records);

    // Chrome is done with the data, and the server's code is warm.
    await signInsDuring(live, () => sleep(3000));
    execFileSync('sync');
    // For about as long as the save, since more samples have a longer tail.
    const quiet = await signInsDuring(live, () => sleep(isLarge ? 10_000 : 1000));
    let savePeak;
    const during = await signInsDuring(live, async () => {
      savePeak = await workerPeak(orb.agent.pid, async () => report(`${name}: first save`, await time(save), 'ms'));
    });
    reportSignIns(`${name}: a sign-in during it`, during, quiet);

    const [archive, unpacked] = [join(orb.folder, 'data.tar.zst'), join(orb.folder, 'unpacked')];
    const databases = join(orb.home.chrome, 'Default', 'IndexedDB');
    const pack = () => {
      rmSync(archive, { force: true });
      // Status 1 says that Chrome has touched a file meanwhile.
      return time(() => ok(spawnSync('tar', ['--zstd', '-cf', archive, '-C', databases, '.']).status <= 1));
    };
    const page = await orb.open(site.url('site-0.test'));
    let last;
    const saveSmallChange = async () => {
      await page.evaluate(add, 1);
      // Chrome has told the agent of the write, as it has long before any timer or command.
      await ask({ command: 'status' });
      return time(async () => {
        last = await save();
      });
    };
    const saving = await sampleInTurns({ tar: pack, small: saveSmallChange, none: () => time(save) }, 9, 2);
    const targetIfLarge = (share) => (isLarge ? share : undefined);
    const atMost = targetIfLarge(1 / 5);
    const tar = { what: 'tar with zstd', value: median(saving.tar) };
    report(`${name}: save with no change`, median(saving.none), 'ms', { against: tar });
    report(`${name}: chunks that it sends`, (await save()).at === last.at ? 0 : (await save()).sentChunks, 'chunks', {
      atMost: 0,
    });
    report(`${name}: save of one small change`, median(saving.small), 'ms', {
      against: tar,
      atMost,
    });
    report(`${name}: its files`, last.size / 1e6, 'MB');
    const archiveSize = { what: 'the archive', value: statSync(archive).size / 1000 };
    report(`${name}: bytes that it sends`, last.sentBytes / 1000, 'KB', {
      against: archiveSize,
      atMost: isLarge ? 1 / 100 : 1 / 20,
    });

    const afterCheckpoint = (work) => async () => {
      await page.evaluate(add, 1);
      await until(() => !readdirSync(databases, { recursive: true }).some((name) => name.endsWith('-wal')));
      return work();
    };
    const merged = await sampleInTurns({ tar: afterCheckpoint(pack), small: afterCheckpoint(() => time(save)) }, 5, 0);
    report(`${name}: the same once Chrome has merged its log into the database`, median(merged.small), 'ms', {
      against: { ...tar, value: median(merged.tar) },
      atMost,
    });
    const resting = residentMegabytes(workerOf(orb.agent.pid));
    const saveWithNewWorker = async () => {
      process.kill(workerOf(orb.agent.pid), 'SIGKILL');
      return saveSmallChange();
    };
    const { cold } = await sampleInTurns({ cold: saveWithNewWorker }, 3, 0);
    report(`${name}: the same after a quiet interval, when the worker has to start`, median(cold), 'ms', {
      against: tar,
    });

    await page.evaluate(writeForever);
    const pauses = [];
    for (let n = 0; n < 10; n++) pauses.push((await save()).pausedMs);
    await page.close();
    report(`${name}: Chrome's pause while that site writes, median`, median(pauses), 'ms', { atMost: 20 });
    report(`${name}: the longest of 10`, Math.max(...pauses), 'ms', { atMost: 20 });

    // A virtual machine gives freed memory back to its host after 2 seconds, and whoever comes before that is faster.
    const clear = async () => {
      await ask({ command: 'choose', profile: null });
      rmSync(unpacked, { recursive: true, force: true });
      mkdirSync(unpacked);
      execFileSync('sync');
      await sleep(3000);
    };
    const use = (profile) => async () => {
      await clear();
      const [began, sample] = [performance.now(), {}];
      const onLog = (text) => {
        if (String(text).includes('Site data was ready')) sample.untilStart = performance.now() - began;
      };
      orb.agent.stderr.on('data', onLog);
      const { problems } = await ask({ command: 'choose', profile });
      sample.whole = performance.now() - began;
      orb.agent.stderr.off('data', onLog);
      deepEqual(problems, []);
      return sample;
    };
    const unpack = () =>
      clear().then(() => time(() => execFileSync('tar', ['--zstd', '-xf', archive, '-C', unpacked])));
    const restoring = await sampleInTurns({ full: use('Full'), empty: use('Empty'), unpack }, isLarge ? 5 : 11, 0);
    const against = { what: 'unpacking', value: median(restoring.unpack) };
    const added = (span) => median(restoring.full.map((full, round) => full[span] - restoring.empty[round][span]));
    report(`${name}: what a restore adds until Chrome is started`, added('untilStart'), 'ms', {
      against,
      atMost: targetIfLarge(1),
    });
    report(`${name}: what it adds to all of use`, added('whole'), 'ms', { against, atMost: targetIfLarge(1) });
    const peaks = {
      'saving worker': savePeak,
      'worker between saves': resting,
      agent: residentMegabytes(orb.agent.pid, 'VmHWM'),
      server: residentMegabytes(server.process.pid, 'VmHWM'),
    };
    for (const [who, peak] of Object.entries(peaks)) report(`${name}: peak memory of the ${who}`, peak, 'MB');

    await ask({ command: 'choose', profile: 'Full' });
    execFileSync('sync');
    await sleep(3000);
    const api = new SaveApi({ server: { url: server.url, token: orb.thread.orbToken }, profileId: full.id });
    const chunks = (await api.units()).units.flatMap(({ content }) => content?.chunks ?? []).slice(0, 30);
    const downloads = () =>
      download(
        `${server.url}/v1/saves/${full.id}/chunks`,
        orb.thread.orbToken,
        chunks.map(({ id }) => id),
      );
    reportSignIns(`${name}: a sign-in beside the downloads of ten orbs`, await signInsDuring(live, downloads), quiet);
  });
}
