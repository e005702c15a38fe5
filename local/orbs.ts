import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { isPortFree } from '../agent/chrome/ports.ts';
import { withLoopbackSync } from '../agent/orb/loopback.ts';
import type { Client } from '../shared/client/index.ts';
import { runJson, tether } from './child.ts';

const Started = z.object({ cdpUrl: z.string(), pid: z.int() });

/** Orbs on this machine, one for a thread, each with its own home and CDP port. */
export class LocalOrbs {
  private readonly running = new Map<string, { env: NodeJS.ProcessEnv; untie?: () => void }>();
  private nextPort = Number(process.env.AMP_PROFILE_CDP_PORT) || 9222;

  constructor(
    private readonly client: Client,
    private readonly folder: string,
  ) {}

  /** An orb that has run before remembers its token. Otherwise the thread is reset to get one. */
  async start(threadId: string, orbToken?: string): Promise<{ cdpUrl: string; home: string }> {
    const home = join(this.folder, threadId);
    const port = await this.freePort();
    const token = orbToken ?? (this.hasRun(threadId) ? '' : (await this.client.resetThread(threadId)).orbToken);
    const env = {
      ...withLoopbackSync(process.env),
      AMP_PROFILE_URL: this.client.url,
      AMP_PROFILE_TOKEN: token,
      AMP_PROFILE_HOME: home,
      AMP_PROFILE_CDP_PORT: String(port),
    };
    this.running.set(threadId, { env });
    const { cdpUrl, pid } = Started.parse(await runJson('amp-profile', ['agent', '--detach'], env));
    this.running.set(threadId, { env, untie: tether(pid) });
    return { cdpUrl, home };
  }

  hasRun(threadId: string): boolean {
    return existsSync(join(this.folder, threadId, 'orb.json'));
  }

  async remove(threadId: string): Promise<void> {
    await this.stopOrb(threadId);
    await rm(join(this.folder, threadId), { recursive: true, force: true });
  }

  async stop(): Promise<void> {
    await Promise.allSettled([...this.running.keys()].map((threadId) => this.stopOrb(threadId)));
  }

  private async stopOrb(threadId: string): Promise<void> {
    const orb = this.running.get(threadId);
    if (orb) await runJson('amp-profile', ['stop'], orb.env).finally(orb.untie);
    this.running.delete(threadId);
  }

  private async freePort(): Promise<number> {
    const port = this.nextPort++;
    return (await isPortFree(port)) ? port : this.freePort();
  }
}
