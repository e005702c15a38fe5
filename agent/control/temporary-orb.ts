import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Client } from '../../shared/client/client.ts';
import { writeState } from '../../shared/formats/playwright.ts';
import { expiryOf, isExpired } from '../../shared/model/item.ts';
import { reservePort } from '../chrome/ports.ts';
import { assertLinux, type Home, homeAt } from '../config/home.ts';
import { clientOf } from '../config/identity.ts';
import { withLoopbackSync } from '../config/loopback.ts';
import { ReplicaStore } from '../sync/link/replica-store.ts';
import { askAgent } from './client.ts';
import { askOrStartAgent } from './detach.ts';
import { stopOrphan } from './orphan.ts';
import { finalReport, type Status } from './status.ts';

/**
 * A shell script that cleans up if this process dies, which closes its input. The pause lets a starting agent come up.
 */
const CLEAN_UP = 'read _ && exit; sleep 2; "$0" "$1" stop; rm -rf "$AMP_PROFILE_HOME"';

export interface ThreadOptions {
  profile: string;
  readOnly?: boolean;
  renew?: boolean;
  title: string;
}

/** An orb with a thread, a home and a port of its own, none of which outlives the command that made it. */
export class TemporaryOrb {
  readonly home: Home;
  /** The environment in which commands reach this orb. It has no token. */
  readonly env: NodeJS.ProcessEnv;
  private readonly janitor;
  private thread?: Client;
  private hasRun = false;

  constructor(private readonly client: Client) {
    assertLinux();
    this.home = homeAt(mkdtempSync(join(tmpdir(), 'amp-profile-run-')));
    const { AMP_PROFILE_TOKEN: _token, AMP_PROFILE_ID_TOKEN_COMMAND: _command, ...env } = process.env;
    this.env = { ...env, AMP_PROFILE_URL: client.url, AMP_PROFILE_HOME: this.home.root };
    const command = fileURLToPath(new URL('amp-profile.js', import.meta.url));
    this.janitor = spawn('/bin/sh', ['-c', CLEAN_UP, process.execPath, command], {
      detached: true,
      env: this.env,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.janitor.stdin.on('error', () => {});
  }

  async start(options: ThreadOptions, onProgress: (text: string) => void): Promise<Status> {
    const [{ orbToken }, port] = await Promise.all([
      this.client.createThread({ ...options, temporary: true }),
      reservePort(),
    ]);
    this.thread = clientOf({ url: this.client.url, token: orbToken });
    this.env.AMP_PROFILE_CDP_PORT = String(port);
    const env = { ...withLoopbackSync(this.env), AMP_PROFILE_TOKEN: orbToken };
    const status = await askOrStartAgent(this.home, { command: 'ready' }, onProgress, env);
    this.hasRun = true;
    return status;
  }

  /** What Chrome started with, as a Playwright state file that goes with the orb. */
  writeStorageState(): string {
    const store = new ReplicaStore(this.home.replica);
    const items = store
      .load()
      .flatMap(({ keyStates }) => keyStates.flatMap(([, keyState]) => keyState?.server?.item ?? []));
    store.close();
    const path = join(this.home.profile, 'storage-state.json');
    writeFileSync(path, writeState(items.filter((item) => !isExpired(expiryOf(item), Date.now()))).text, {
      mode: 0o600,
    });
    return path;
  }

  /** Saves, then wipes whatever came of that. Returns what the user should know. */
  async end(onProgress: (text: string) => void): Promise<ReturnType<typeof finalReport>> {
    // If the agent has died meanwhile, a new one saves what it left.
    const status = this.hasRun
      ? await askOrStartAgent(this.home, { command: 'stop' }, onProgress, withLoopbackSync(this.env))
      : ((await askAgent(this.home, { command: 'stop' }, onProgress)) ?? (await stopOrphan(this.home)));
    rmSync(this.home.root, { recursive: true, force: true });
    // With the server away, the thread expires by itself.
    await this.thread?.leave().catch(() => {});
    this.janitor.stdin.end('done\n');
    return finalReport(status);
  }

  /** After a failure of `end`, the janitor takes over. */
  letGo(): void {
    this.janitor.stdin.end();
    this.janitor.unref();
  }
}
