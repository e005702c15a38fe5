import { cdpUrlOf } from '../config/home.ts';
import type { Status } from '../control/status.ts';
import type { Orb } from './orb.ts';

export function liveStatus(orb: Orb): Status {
  const { uplink, profiles, lifeCycle } = orb;
  const { state, browser } = lifeCycle;
  const { current } = profiles;
  const { saves, problems } = orb.saves.status;
  return {
    running: true,
    ready: lifeCycle.isReady,
    connected: uplink.state.is === 'up' && (!profiles.hasAssigned || profiles.isUpToDate),
    profile: current?.profile.name ?? null,
    readOnly: current?.profile.readOnly ?? false,
    renew: current?.profile.renew ?? false,
    cdpUrl: cdpUrlOf(orb.settings.chrome.cdpPort),
    pending: profiles.pending + (browser?.undecided ?? 0),
    saves,
    threadId: uplink.assignment.threadId,
    pid: process.pid,
    chromePid: browser?.chrome.pid,
    isQueueInMemory: !!current?.hasUnstored && profiles.pending > 0,
    hasUnsendable: lifeCycle.losses > 0 || !!current?.replica.oversizedSites.length,
    notices: current?.replica.notices ?? [],
    problems: [
      ...(state.is === 'failed' ? [state.problem] : []),
      ...(uplink.state.is === 'down' ? [uplink.state.reason.message] : []),
      ...(current?.problems ?? []),
      ...(browser?.problems ?? []),
      ...problems,
    ],
  };
}
