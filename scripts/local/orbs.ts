import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import * as z from 'zod';
import { isPortUnclaimed } from '../../agent/chrome/ports.ts';
import { DEFAULT_CDP_PORT, type Home, homeAt } from '../../agent/config/home.ts';
import { Identity } from '../../agent/config/identity.ts';
import { withLoopbackSync } from '../../agent/config/loopback.ts';
import { orphanPort } from '../../agent/control/orphan.ts';
import { readJsonFile } from '../../agent/util/json-file.ts';
import { killWithParent, runJson } from './child.ts';
import { OrbList } from './orb-list.ts';

const Started = z.object({ cdpUrl: z.string(), pid: z.int() });

/** Orbs on this machine, one for a thread, each with its own home and CDP port. */
export class LocalOrbs {
  readonly list: OrbList;
  private readonly running = new Map<string, { env: NodeJS.ProcessEnv; cancelKill?: () => void }>();
  private readonly firstPort = Number(process.env.AMP_PROFILE_CDP_PORT) || DEFAULT_CDP_PORT;
  private readonly portChoices = pLimit(1);
  /** Ports that are used for this run only, because an orb's own port is taken. */
  private readonly borrowed = new Set<number>();

  constructor(
    private readonly url: string,
    private readonly folder: string,
  ) {
    this.list = new OrbList(join(folder, 'orbs.json'));
  }

  /** The token that the thread's orb would start with, if it has an orb. */
  tokenOf(threadId: string): string | undefined {
    return this.list.get(threadId).orbToken ?? readJsonFile(this.homeOf(threadId).identity, Identity)?.token;
  }

  async start(threadId: string): Promise<{ cdpUrl: string; home: string }> {
    const home = this.homeOf(threadId).root;
    const env = {
      ...withLoopbackSync(process.env),
      AMP_PROFILE_URL: this.url,
      AMP_PROFILE_TOKEN: this.tokenOf(threadId),
      AMP_PROFILE_HOME: home,
      AMP_PROFILE_CDP_PORT: String(await this.portChoices(() => this.portOf(threadId))),
    };
    this.running.set(threadId, { env });
    const { cdpUrl, pid } = Started.parse(await runJson('amp-profile', ['agent', '--detach'], env));
    this.running.set(threadId, { env, cancelKill: killWithParent(pid) });
    this.list.update(threadId, { orbToken: undefined });
    return { cdpUrl, home };
  }

  /** Removes the thread's orb. If a token is given, the next start creates a fresh orb on the same port. */
  async replace(threadId: string, orbToken: string | null): Promise<void> {
    await this.stopOrb(threadId);
    await rm(this.homeOf(threadId).root, { recursive: true, force: true });
    if (orbToken) this.list.update(threadId, { orbToken, isElsewhere: undefined });
    else this.list.delete(threadId);
  }

  async stop(): Promise<void> {
    const results = await Promise.allSettled([...this.running.keys()].map((threadId) => this.stopOrb(threadId)));
    for (const result of results) if (result.status === 'rejected') throw result.reason;
  }

  private homeOf(threadId: string): Home {
    return homeAt(join(this.folder, 'orbs', threadId));
  }

  /** Stops an orb, including one that an earlier run left running. */
  private async stopOrb(threadId: string): Promise<void> {
    const { root } = this.homeOf(threadId);
    const { env = { ...process.env, AMP_PROFILE_HOME: root }, cancelKill } = this.running.get(threadId) ?? {};
    this.running.delete(threadId);
    if (existsSync(root)) await runJson('amp-profile', ['stop'], env).finally(cancelKill);
  }

  /** An orb keeps its port, so that a tool which was pointed at it never finds another orb there. */
  private async portOf(threadId: string): Promise<number> {
    const { portOffset } = this.list.get(threadId);
    const own = portOffset === undefined ? undefined : this.firstPort + portOffset;
    const leftOn = orphanPort(this.homeOf(threadId));
    if (own && (own === leftOn || (await isPortUnclaimed(own)))) return own;
    let port = this.firstPort;
    const isGivenOut = () => this.list.hasPortOffset(port - this.firstPort) || this.borrowed.has(port);
    while (isGivenOut() || !(port === leftOn || (await isPortUnclaimed(port)))) port++;
    if (own) {
      this.borrowed.add(port);
      console.error(`Port ${own} is taken by another program, so its orb uses ${port} for this run.`);
    } else this.list.update(threadId, { portOffset: port - this.firstPort });
    return port;
  }
}
