import { cdpUrlOf } from '../config/home.ts';
import type { Status } from '../control/status.ts';
import type { Orb } from './orb.ts';

export function liveStatus(orb: Orb): Status {
  const { uplink, holding, browser, problem } = orb;
  const { saves, problems } = orb.saving.status;
  return {
    running: true,
    ready: orb.isReady,
    connected: uplink.state.is === 'up' && (!holding || !orb.holdings.holdsWanted || holding.replica.server.isSynced),
    profile: holding?.profile.name ?? null,
    readOnly: holding?.profile.readOnly ?? false,
    renew: holding?.profile.renew ?? false,
    cdpUrl: cdpUrlOf(orb.settings.chrome.cdpPort),
    pending: (holding?.replica.server.pending ?? 0) + (browser?.undecided ?? 0),
    saves,
    threadId: uplink.assignment.threadId,
    pid: process.pid,
    chromePid: browser?.chrome.pid,
    isQueueInMemory: !!holding?.hasUnstored && holding.replica.server.pending > 0,
    hasUnsendable: orb.losses > 0 || !!holding?.replica.oversizedSites.length,
    notices: holding?.replica.notices ?? [],
    problems: [
      ...(problem ? [problem] : []),
      ...(uplink.state.is === 'down' ? [uplink.state.reason.message] : []),
      ...(holding?.problems ?? []),
      ...(browser?.problems ?? []),
      ...problems,
    ],
  };
}
