import type { CDPSession, Connection } from 'puppeteer-core';
import { evaluate, run } from './cdp.ts';
import type { HoldRule, RequestDecision } from './held-request.ts';
import { type Holder, holdRequests } from './hold-script.ts';

/** The agent's end of the script that holds requests in Chrome. What that script holds comes as the watcher's reports. */
export class RequestHolder {
  /** Each site's rule as Chrome has it. */
  private readonly rules = new Map<string, string>();

  private constructor(private readonly session: CDPSession) {}

  /** `session` is the watcher's. */
  static async open(cdp: Connection, session: CDPSession): Promise<RequestHolder> {
    const [{ targetInfo }, { defaultBrowserContextId }] = await Promise.all([
      session.send('Target.getTargetInfo'),
      cdp.send('Target.getBrowserContexts'),
    ]);
    await cdp.send('Target.exposeDevToolsProtocol', { targetId: targetInfo.targetId, bindingName: 'cdp' });
    await run(session, holdRequests, defaultBrowserContextId);
    return new RequestHolder(session);
  }

  async setRules(rules: ReadonlyMap<string, HoldRule | undefined>): Promise<void> {
    const changed = [...rules].filter(([site, rule]) => this.rules.get(site) !== JSON.stringify(rule));
    for (const [site, rule] of changed) this.rules.set(site, JSON.stringify(rule));
    if (changed.length > 0) await this.call('setRules', changed);
  }

  /** Also holds the requests of a hidden page, which the script does not find by itself. */
  attach(targetId: string): Promise<void> {
    return this.call('attach', targetId);
  }

  release(decision: RequestDecision): Promise<void> {
    return this.call('release', decision);
  }

  private call(method: keyof Holder, argument: unknown): Promise<void> {
    return evaluate(this.session, `holder.${method}(${JSON.stringify(argument)})`);
  }
}
