import { isCredential, mayHoldSignIn, provesLogin } from '../../../../shared/model/credential.ts';
import { isInScope } from '../../../../shared/model/scope.ts';
import { MAX_EVIDENCE_KEYS, type SignInEvidence } from '../../../../shared/model/sign-in-state.ts';
import type { SiteReplica } from './site-replica.ts';

/** The same evidence is sent again only after this long. */
const REPEAT_MS = 30_000;
const MAX_UNSENT = 32;

export interface PageObservation extends Omit<SignInEvidence, 'epoch' | 'loginIds' | 'keys'> {
  /** When the visit or the login began. */
  since: number;
  /** The `name=value` pairs that a visit's first request sent. */
  cookies?: ReadonlySet<string>;
}

/** Whether a visit was made with the sign-in that the profile has now. A `SameSite` cookie, for one, is not always sent. */
function usedProfilesSignIn(
  { keyStates, history }: SiteReplica,
  keys: string[],
  { since, cookies }: PageObservation,
): boolean {
  const isOutOfStep = (key: string) => {
    const { missing, chrome, localOnly, server, provenance } = keyStates.get(key);
    const isReplaced =
      history.wasReceivedSince(key, since) || keyStates.writing.has(key) || keyStates.differing.has(key);
    return (
      !provenance?.visitor &&
      !server?.visitor &&
      (isReplaced || !!localOnly || (!!missing && chrome?.kind === 'cookie'))
    );
  };
  if (keys.some(isOutOfStep)) return false;
  const logins = keys.flatMap((key) => (keyStates.get(key).provenance?.login ? (keyStates.get(key).chrome ?? []) : []));
  const names = new Set([...(cookies ?? [])].map((pair) => pair.split('=')[0]));
  return !cookies || logins.length === 0 || logins.some(({ kind, name }) => kind !== 'cookie' || names.has(name));
}

/** H6: queues what a page showed of a host's sign-in, together with which sign-in this orb had then. */
export function addEvidence(site: SiteReplica, observation: PageObservation): void {
  const { keyStates, history, deps } = site;
  const { since, cookies: _, ...seen } = observation;
  const { host, saw } = seen;
  if (deps.readOnly || site.isCleared || deps.neverSync.excludesHost(host)) return;
  const credentials = [...keyStates.credentials].filter((key) => isInScope([host], key));
  const isVisit = saw === 'page' || saw === 'login-page';
  if (isVisit && (keyStates.all.size === 0 || !usedProfilesSignIn(site, credentials, observation))) return;

  if (saw === 'tab-login') {
    const isShared = (key: string) => {
      const { chrome, provenance } = keyStates.get(key);
      return (
        !!chrome &&
        isCredential(chrome) &&
        (provesLogin(chrome) || (!!provenance?.login && !site.promotedKeys.has(key)))
      );
    };
    if (credentials.some(isShared)) return;
  }
  const loginIds = [...new Set(credentials.flatMap((key) => keyStates.get(key).provenance?.loginId ?? []))];
  const isNewSession = (key: string) => {
    const { chrome, provenance } = keyStates.get(key);
    return isInScope([host], key) && !!chrome && mayHoldSignIn(chrome) && !provenance?.visitor;
  };
  const evidence: SignInEvidence = {
    ...seen,
    epoch: site.chromeEpoch,
    loginIds: loginIds.slice(-MAX_EVIDENCE_KEYS),
    ...(saw === 'login' &&
      loginIds.length === 0 && {
        keys: history
          .keysWrittenSince(since)
          .filter((key) => key.length <= 512 && isNewSession(key))
          .slice(-MAX_EVIDENCE_KEYS),
      }),
  };

  const text = JSON.stringify({
    ...evidence,
    page: saw === 'page' ? site.hasSeenLoginPage && evidence.page : evidence.page,
  });
  const last = site.lastEvidence;
  if (!seen.isCheck && last?.text === text && deps.now() - last.at < REPEAT_MS) return;
  site.lastEvidence = { text, at: deps.now() };
  site.hasSeenLoginPage ||= saw === 'login-page';
  site.unsentEvidence = [...site.unsentEvidence.slice(1 - MAX_UNSENT), { evidence, after: site.queue.entries.at(-1) }];
}

/** Evidence is sent once the changes before it are acknowledged, since it is about what they stored. */
export function takeEvidence(site: SiteReplica): SignInEvidence[] {
  const waiting = site.unsentEvidence.findIndex(({ after }) => after && site.queue.entries.includes(after));
  return site.unsentEvidence
    .splice(0, waiting < 0 ? Number.POSITIVE_INFINITY : waiting)
    .map(({ evidence }) => evidence);
}
