import type { Chrome } from '../chrome/chrome.ts';
import type { Uplink } from '../sync/link/uplink.ts';
import { log } from '../util/log.ts';
import type { Conditions } from '../util/waiting.ts';
import { serveViewer } from './viewer.ts';

const MAX_VIEWERS = 8;
/** The server asks again for as long as the viewer waits. */
const READY_MS = 30_000;

interface DesktopSource {
  uplink: Pick<Uplink, 'assignment' | 'client' | 'server'>;
  conditions: Conditions;
  /** The Chrome that runs with the assigned profile, if there is one. */
  readyChrome(): Chrome | undefined;
}

/** Shows this orb's Chrome to those whom the server sends (U4). With nobody watching it does nothing at all. */
export class Desktop {
  private readonly sessions = new Set<string>();

  constructor(private readonly orb: DesktopSource) {}

  watch({ session, generation }: { session: string; generation: number }): void {
    if (this.sessions.has(session) || this.sessions.size >= MAX_VIEWERS) return;
    this.sessions.add(session);
    this.serve(session, generation)
      .catch((error) => log('Could not show the Desktop.', error))
      .finally(() => this.sessions.delete(session));
  }

  /** A viewer is authorised for one assignment, and must not see the Chrome of the profile before or after it. */
  private async serve(session: string, generation: number): Promise<void> {
    const { orb } = this;
    const showable = () => (orb.uplink.assignment.generation === generation ? orb.readyChrome() : undefined);
    await orb.conditions.until(() => !!showable() || orb.uplink.assignment.generation > generation, READY_MS);
    const chrome = showable();
    if (!chrome) return;
    const url = orb.uplink.client.socketUrl(`/v1/orb/desktop/${encodeURIComponent(session)}`);
    await serveViewer(url, orb.uplink.server.token, chrome);
  }
}
