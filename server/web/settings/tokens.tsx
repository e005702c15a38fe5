import type { Profile, Token } from '../../../shared/client/index.ts';
import { OFFLINE_ORB_NOTICE } from '../../../shared/client/offline-orbs.ts';
import { describeWriteAccess } from '../../../shared/model/write-access.ts';
import { useAccount } from '../lib/account.ts';
import { api, useLive } from '../lib/api.ts';
import { dateOf } from '../lib/labels.ts';
import { useTitle } from '../lib/router.tsx';
import { confirmThen, openDialog } from '../ui/dialog.tsx';
import { Empty, Rows } from '../ui/states.tsx';
import { NewTokenDialog } from './new-token-dialog.tsx';

const KINDS: Record<Token['kind'], { name: string; whenRevoked: string }> = {
  enrol: {
    name: 'Enrol token',
    whenRevoked: `It stops working, and the orbs of the threads that it made are wiped. ${OFFLINE_ORB_NOTICE}`,
  },
  user: { name: 'User token', whenRevoked: 'Any command line or host that uses it is logged out.' },
  session: { name: 'Browser session', whenRevoked: 'That browser is signed out, which may be this one.' },
};

export function TokensPage() {
  useTitle('Tokens');
  return (
    <>
      <div class="page-head">
        <h1 class="grow">Tokens</h1>
        <NewTokenButton />
      </div>
      <p class="help">
        An enrol token goes into a host's or CI's secrets, and can only make threads on profiles with Allow Agent to
        Select. A user token can do all that you can, so keep it out of orbs.
      </p>
      <Tokens />
    </>
  );
}

export function NewTokenButton({ profileId }: { profileId?: string }) {
  return (
    <button type="button" class="primary" onClick={() => openDialog(<NewTokenDialog profileId={profileId} />)}>
      New Token
    </button>
  );
}

/** Lists all of the user's tokens or, given a profile, the enrol tokens that can access it. */
export function Tokens({ profile }: { profile?: Profile }) {
  const { profiles } = useAccount();
  const { data, error } = useLive(() => api.listTokens());
  const isShown = ({ kind, profileId }: Token) =>
    !profile || (kind === 'enrol' && (profileId ? profileId === profile.id : profile.allowAgent));

  const terms = ({ kind, label, profileId, readOnly, renew, createdAt, expiresAt }: Token) => [
    label && KINDS[kind].name,
    profileId && `only ${profiles.find(({ id }) => id === profileId)?.name ?? 'a deleted profile'}`,
    describeWriteAccess({ readOnly, renew }),
    `made ${dateOf(createdAt)}`,
    expiresAt && `${new Date(expiresAt) > new Date() ? 'ends' : 'ended'} ${dateOf(expiresAt)}`,
  ];
  return (
    <Rows live={{ data: data?.filter(isShown), error }} label="Tokens" none={<Empty title="No tokens" />}>
      {(token) => {
        const { name, whenRevoked } = KINDS[token.kind];
        const label = token.label || name;
        const revoke = () => confirmThen(`Revoke “${label}”?`, whenRevoked, 'Revoke', () => api.revokeToken(token.id));
        return (
          <li key={token.id}>
            <div class="grow">
              <span class="name clip">{label}</span>
              <p class="help sentence">{terms(token).filter(Boolean).join(' · ')}</p>
            </div>
            <button type="button" aria-label={`Revoke ${label}`} onClick={revoke}>
              Revoke
            </button>
          </li>
        );
      }}
    </Rows>
  );
}
