/** What the life cycle needs of a running Chrome. */
export interface BrowserHandle {
  /** Resolves when Chrome has ended, or can no longer be watched. */
  readonly lost: Promise<void>;
  readonly isConnected: boolean;
  /** Returns once the queue has every change that Chrome has made so far. */
  settle(): Promise<void>;
  /** Ends Chrome cleanly, and queues what it writes as it ends. */
  close(): Promise<void>;
  kill(): Promise<void>;
  /** Stops watching Chrome, and leaves it running if it still answers. */
  release(): Promise<void>;
}

/** Where an orb is in its life cycle. Only a state with a `browser` has a Chrome that the agent watches. */
export type OrbState<Browser> =
  /** Nobody has asked for Chrome yet. An earlier agent may have left one running. */
  | { is: 'waiting'; browser?: Browser }
  /** The previous profile's last changes are being uploaded. Its files are deleted afterwards. */
  | { is: 'leaving' }
  /** The next profile's cookies and local storage are being downloaded. */
  | { is: 'fetching' }
  /** The profile's site data is being written into Chrome's folder. */
  | { is: 'restoring' }
  | { is: 'starting' }
  | { is: 'running'; browser: Browser }
  /** Chrome has ended, or the page that watches it has crashed. */
  | { is: 'lost'; browser: Browser }
  /** A step failed. The timer starts the next attempt. */
  | { is: 'failed'; problem: string; retry: NodeJS.Timeout }
  /** The last state. A step that was under way may still add the Chrome that it started. */
  | { is: 'stopping'; browser?: Browser; done: Promise<void> };

export const browserOf = <Browser>(state: OrbState<Browser>) => ('browser' in state ? state.browser : undefined);
