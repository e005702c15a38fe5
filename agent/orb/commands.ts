import pLimit from 'p-limit';
import { type Identity, isNewToken } from '../config/identity.ts';
import type { Settings } from '../config/settings.ts';
import type { AnswerTo, Request } from '../control/requests.ts';
import type { Status } from '../control/status.ts';
import { Failure } from '../util/failure.ts';
import { writeJsonFile } from '../util/json-file.ts';
import { log } from '../util/log.ts';
import { within } from '../util/waiting.ts';
import { ask, awaitAnswer } from './ask.ts';
import { choose } from './choose.ts';
import { flushAndSave } from './flush.ts';
import { liveStatus } from './live-status.ts';
import { Orb } from './orb.ts';
import { prepareNewToken } from './replace-token.ts';
import { check, listSites } from './sign-ins.ts';

const SETTLE_MS = 500;

type StartRequest = Extract<Request, { command: 'ready' | 'choose' }>;

/** Carries out the CLI's commands on an orb. A new token replaces the orb, but keeps the process for its supervisor. */
export class Commands {
  private readonly ending = Promise.withResolvers<{ error?: unknown }>();
  /** Resolves once the agent has stopped. `error` is why its first Chrome did not start. */
  readonly ended = this.ending.promise;
  private orb: Orb;
  private adopted: Promise<void>;
  private phase: 'starting' | 'started' | 'failed' | 'stopping' = 'starting';
  private readonly serially = pLimit(1);

  constructor(
    private readonly settings: Settings,
    identity: Identity,
  ) {
    this.orb = this.newOrb(identity);
    this.adopted = this.orb.lifeCycle.adopt();
    this.adopted.catch((error) => this.stop(error));
  }

  get status(): Status {
    return liveStatus(this.orb);
  }

  get hasFailed(): boolean {
    return this.phase === 'failed';
  }

  /** Failures reach `status`, or `ended` if Chrome has never run. */
  start(): void {
    this.orb.lifeCycle.converge().catch(() => {});
  }

  /** A title is not worth failing for, so an absent server is only logged. */
  async setTitle(title: string | undefined): Promise<void> {
    if (title)
      await this.orb.uplink.client.setOrbTitle({ title }).catch((error) => log('Could not set the title.', error));
  }

  stop(error?: unknown): void {
    if (this.isEnding) return;
    this.phase = error ? 'failed' : 'stopping';
    this.ending.resolve(this.orb.stop().then(() => ({ error })));
  }

  async handle(request: Request, onProgress: (text: string) => void): Promise<AnswerTo<Request>> {
    const before = this.orb;
    if (request.command === 'ready' || request.command === 'choose') await this.takeNewToken(request);
    if (request.command === 'ready') await this.setTitle(request.title);
    const { listeners } = this.orb.saves;
    listeners.add(onProgress);
    return this.answer(request).finally(() => {
      listeners.delete(onProgress);
      // Even if its choice was refused, an orb with a new token must get its Chrome back.
      if (this.orb !== before) this.start();
    });
  }

  private get isEnding(): boolean {
    return this.phase === 'failed' || this.phase === 'stopping';
  }

  /** An agent that cannot bring up its first Chrome ends and says why. Later failures are retried. */
  private newOrb(identity: Identity): Orb {
    return new Orb(this.settings, identity, (state, error) => {
      if (this.phase !== 'starting') return;
      if (state.is === 'running') this.phase = 'started';
      if (state.is === 'failed') this.stop(error);
    });
  }

  private async answer(request: Request): Promise<AnswerTo<Request>> {
    const { browser } = this.orb.lifeCycle;
    switch (request.command) {
      case 'stop':
        this.stop();
        await this.ended;
        return { ...this.status, running: false, connected: false };
      case 'status':
        // So that `pending` counts a write that was made a moment ago.
        if (browser) await within(SETTLE_MS, browser.settle());
        return this.status;
      case 'sites':
        return listSites(this.orb);
      case 'check':
        return check(this.orb, request.url);
      case 'ask':
        return ask(this.orb, request.url, request.reason);
      case 'await-answer':
        return awaitAnswer(this.orb, request.id, request.url);
      case 'save':
        await flushAndSave(this.orb, browser);
        return this.status;
      default:
        await (request.command === 'ready' ? this.orb.lifeCycle.converge() : this.serially(() => this.use(request)));
        if (this.hasFailed) throw (await this.ended).error;
        if (this.orb.lifeCycle.state.is === 'stopping')
          throw new Failure('The agent was stopped before Chrome was ready; run the command again.');
        return this.status;
    }
  }

  private async use(request: Extract<Request, { command: 'choose' }>): Promise<void> {
    await this.adopted;
    const { orb } = this;
    const { browser } = orb.lifeCycle;
    await choose(orb, orb.lifeCycle, request);
    // `use` also restores the cookies that a tool has cleared (M16). A newly started Chrome has them all.
    const isSameChrome = browser && browser === orb.lifeCycle.browser;
    if (isSameChrome || orb.profiles.current?.replica.clearedSites.length) await orb.rejoin();
  }

  private async takeNewToken(request: StartRequest): Promise<void> {
    const { service = {} } = request;
    const isNew = () => !this.isEnding && isNewToken(this.orb.uplink.identity, service.token);
    if (!isNew()) return;
    await this.serially(async () => {
      await this.adopted;
      if (!isNew()) return;
      const identity = await prepareNewToken(this.orb, service, 'discard' in request && request.discard);
      await this.orb.stop();
      if (this.isEnding) return;
      this.orb = this.newOrb(identity);
      this.adopted = this.orb.lifeCycle.adopt();
      this.adopted.catch((error) => log('Could not take over the home.', error));
      writeJsonFile(this.settings.home.identity, identity);
      log('Took a new token.');
    });
  }
}
