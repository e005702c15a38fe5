import type { Orb } from '../orb/orb.ts';
import { log } from '../util/log.ts';
import { serveViewer } from './viewer.ts';

const MAX_VIEWERS = 8;
/** The server asks again for as long as the viewer waits. */
const READY_MS = 30_000;

/** Shows this orb's Chrome to those whom the server sends (U4). With nobody watching it does nothing at all. */
export class Desktop {
  private readonly sessions = new Set<string>();

  constructor(private readonly orb: Pick<Orb, 'uplink' | 'conditions' | 'browser' | 'isReady'>) {}

  watch({ session, generation }: { session: string; generation: number }): void {
    if (this.sessions.has(session) || this.sessions.size >= MAX_VIEWERS) return;
    this.sessions.add(session);
    this.serve(session, generation)
      .catch((error) => log('Could not show the Desktop.', error))
      .finally(() => this.sessions.delete(session));
  }

  /** A viewer was let in for one generation, and must not see the Chrome of the profile before or after. */
  private async serve(session: string, generation: number): Promise<void> {
    const { orb } = this;
    const isShowable = () => orb.uplink.assignment.generation === generation && orb.isReady;
    await orb.conditions.until(() => isShowable() || orb.uplink.assignment.generation > generation, READY_MS);
    if (!isShowable() || !orb.browser) return;
    const url = orb.uplink.client.socketUrl(`/v1/orb/desktop/${encodeURIComponent(session)}`);
    await serveViewer(url, orb.uplink.server.token, orb.browser.chrome);
  }
}
