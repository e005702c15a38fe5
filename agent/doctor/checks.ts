import * as z from 'zod';
import { Requester } from '../../shared/client/requester.ts';
import { PROTOCOL_VERSION } from '../../shared/protocol/sync.ts';
import { leftRunning } from '../chrome/chrome.ts';
import { findChrome } from '../chrome/find.ts';
import { assertPortIsFree } from '../chrome/ports.ts';
import { chromeVersion } from '../chrome/version.ts';
import { assertLinux } from '../config/home.ts';
import { clientOf, storedIdentity } from '../config/identity.ts';
import { currentLogin } from '../config/login.ts';
import { allowsPlainHttp, serviceFrom } from '../config/service.ts';
import { settingsFrom } from '../config/settings.ts';
import { askAgent } from '../control/client.ts';
import { Failure, messageOf } from '../util/failure.ts';
import { checkClock } from './clock.ts';
import { testExtension, testSync } from './self-tests.ts';

export interface CheckResult {
  name: string;
  state: 'ok' | 'broken' | 'skipped';
  detail: string;
}

/** Returns what it found, or throws the reason why the check failed. */
type Check = () => string | Promise<string>;

const SERVER_TIMEOUT_MS = 5000;
const Health = z.object({ ok: z.literal(true), protocol: z.int() });

const settings = () => settingsFrom(process.env);
const account = () => storedIdentity(settings().home, process.env) ?? currentLogin();

function server(): Requester {
  const url = serviceFrom(process.env).url ?? account().url;
  return new Requester({ url, allowPlainHttp: allowsPlainHttp(process.env), timeoutMs: SERVER_TIMEOUT_MS });
}

const health = () => server().json(Health, 'GET', '/healthz');

const CHECKS = {
  settings: () => `the orb's home is ${settings().home.root}`,
  system: () => {
    assertLinux();
    return `Linux, Node ${process.versions.node}`;
  },
  chrome: async () => `${findChrome(settings().chrome.program)}, version ${await chromeVersion(settings().chrome)}`,
  extension: () => testExtension(settings().chrome),
  sync: () => testSync(settings().chrome),
  port: async () => {
    const { home, chrome } = settings();
    if (leftRunning(home.chrome)) return `this orb's Chrome listens on ${chrome.cdpPort}`;
    await assertPortIsFree(chrome.cdpPort);
    return `${chrome.cdpPort} is free`;
  },
  server: () => health().then(() => `${server().url} answers`),
  protocol: async () => {
    const { protocol } = await health();
    if (protocol === PROTOCOL_VERSION) return `version ${protocol}`;
    const [age, behind] = protocol > PROTOCOL_VERSION ? ['new', 'amp-profile here'] : ['old', 'the server'];
    throw new Failure(
      `The server's protocol ${protocol} is too ${age} for this release, which speaks ${PROTOCOL_VERSION}; upgrade ${behind}.`,
    );
  },
  clock: () => checkClock(() => server().send('/healthz')),
  token: async () => `a valid ${(await clientOf(account()).me()).kind} token`,
  agent: async () => {
    const status = await askAgent(settings().home, { command: 'status' });
    if (!status) return 'not running; "amp-profile use <name>" starts it';
    if (status.ready && status.connected && !status.saves.failed)
      return [`ready, with ${status.profile ?? 'no profile'}.`, ...status.problems].join(' ');
    throw new Failure(status.problems.join(' ') || 'It is still starting; run this again in a moment.');
  },
} satisfies Record<string, Check>;

type Name = keyof typeof CHECKS;

const NEEDS: Partial<Record<Name, Name>> = {
  system: 'settings',
  chrome: 'system',
  extension: 'chrome',
  sync: 'extension',
  port: 'system',
  server: 'settings',
  protocol: 'server',
  clock: 'server',
  token: 'server',
  agent: 'system',
};

const SCOPES = {
  chrome: ['settings', 'system', 'chrome'],
  offline: ['settings', 'system', 'chrome', 'extension', 'sync'],
  all: ['settings', 'system', 'chrome', 'extension', 'port', 'server', 'protocol', 'clock', 'token', 'agent'],
} satisfies Record<string, Name[]>;

/** Runs the checks in order, and skips those that depend on one that failed. */
export async function examine(scope: keyof typeof SCOPES): Promise<CheckResult[]> {
  const results: CheckResult[] = [];
  for (const name of SCOPES[scope]) {
    const needed = results.find((result) => result.name === NEEDS[name] && result.state !== 'ok');
    try {
      results.push(
        needed
          ? { name, state: 'skipped', detail: `needs ${needed.name}` }
          : { name, state: 'ok', detail: await CHECKS[name]() },
      );
    } catch (error) {
      results.push({ name, state: 'broken', detail: messageOf(error) });
    }
  }
  return results;
}
