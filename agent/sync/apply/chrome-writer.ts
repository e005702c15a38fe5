import type { HoldRule, RequestDecision } from '../../chrome/held-request.ts';
import type { HostRemoval } from '../replica/host-removal.ts';
import type { ChromeWrite } from '../replica/site/key-states.ts';

/** What the replica can ask of a running Chrome. */
export interface ChromeWriter {
  write(site: string, chromeWrites: ChromeWrite[]): void;
  setHoldRules(rules: ReadonlyMap<string, HoldRule | undefined>): void;
  release(decision: RequestDecision): void;
  removeHosts(withdrawal: HostRemoval): Promise<void>;
}
