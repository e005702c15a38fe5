import type { SecretKey } from '../../crypto/secret-key.ts';
import type { Engine, Peers } from '../engines/engine.ts';

/** Notifications that stored data has changed. One can be lost between nodes, so `recheck` fires periodically. */
export interface Events {
  /** A user's profiles, threads, tokens, suggestions or settings. */
  owner: { userId: string; threadIds: string[] };
  sites: { profileId: string; seq: number; notable: boolean }[];
  erased: { profileId: string };
  /** A request is waiting for this thread's orb. Its node pings it, to find out quickly whether it is still there. */
  awaited: { threadId: string };
  /** Someone wants to watch this thread's Desktop. */
  watch: { threadId: string; session: string; generation: number };
  /** Traffic for one endpoint of a Desktop session. */
  desktop: { to: string; text?: string; frame?: string; closed?: true };
  /** A thread was created or reset in the web app, or was deleted. This event is never sent to other nodes. */
  orbWanted: { threadId: string; orbToken: string | null };
  recheck: null;
  rejoined: null;
}

type Listener<Name extends keyof Events> = (event: Events[Name], fromHere: boolean) => unknown;

/** Publishes events within this node and, encrypted, to the other nodes. */
export class Bus {
  private readonly listeners = new Map<keyof Events, Set<Listener<never>>>();
  private peers?: Peers;
  private hasPeers = false;

  constructor(
    private readonly key: SecretKey,
    private readonly onError: (error: unknown) => void,
  ) {}

  /** Returns a function that removes the listener. */
  on<Name extends keyof Events>(name: Name, listener: Listener<Name>): () => void {
    const listeners = this.listeners.get(name) ?? new Set();
    this.listeners.set(name, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  /** Resolves when this node's listeners have finished. Never rejects. */
  publish<Name extends keyof Events>(name: Name, event: Events[Name]): Promise<void> {
    if (this.hasPeers && name !== 'orbWanted')
      this.peers?.send(this.key.sealJson([name, event], 'bus').toString('base64'));
    return this.deliver(name, event, true);
  }

  async join(engine: Engine, node: string): Promise<void> {
    this.hasPeers = engine.kind === 'postgres';
    this.peers = await engine.join(node, {
      onMessage: (text) => {
        try {
          const [name, event] = this.key.openJson<[keyof Events, never]>(Buffer.from(text, 'base64'), 'bus');
          void this.deliver(name, event, false);
        } catch (error) {
          this.onError(error);
        }
      },
      onPossibleGap: () => void this.deliver('recheck', null, false),
      onRejoined: () => void this.deliver('rejoined', null, false),
    });
  }

  async close(): Promise<void> {
    await this.peers?.close();
  }

  private async deliver<Name extends keyof Events>(name: Name, event: Events[Name], fromHere: boolean): Promise<void> {
    const listeners = [...(this.listeners.get(name) ?? [])] as Listener<Name>[];
    await Promise.all(listeners.map((listener) => (async () => listener(event, fromHere))().catch(this.onError)));
  }
}
