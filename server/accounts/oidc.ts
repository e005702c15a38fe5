import { createRemoteJWKSet, errors, type JWTVerifyGetKey, jwtVerify } from 'jose';
import * as z from 'zod';
import { checkServerUrl } from '../../shared/client/server-url.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { Line } from '../../shared/protocol/text.ts';
import type { Config } from '../config/config.ts';

const ISSUER_TIMEOUT_MS = 5000;
/** An orb requests its ID token just before use, so a short limit makes a stolen one useless whatever its expiry. */
const MAX_AGE = '10 minutes';
const ALGORITHMS = ['RS256', 'PS256', 'ES256', 'EdDSA'];

const Discovery = z.object({ issuer: z.string(), jwks_uri: z.string() });
const Claim = z.union([Line.min(1), z.int().transform(String)]);

const refusal = (cause: string) => new ServiceError('unauthorized', `The ID token ${cause}.`);
const issuerUnavailable = () =>
  new ServiceError(
    'unavailable',
    "The server cannot get the OIDC issuer's keys; check AMP_PROFILE_OIDC_ISSUER, then try again.",
  );

/** Verifies the OIDC ID tokens that a host issues to its orbs. */
export class Oidc {
  private keys?: Promise<JWTVerifyGetKey>;

  constructor(private readonly settings: Config['oidc']) {}

  /** Returns the name of the orb's user and the host's ID for its thread. */
  async verify(idToken: string): Promise<{ user: string; externalId: string; issuedAt: number }> {
    if (!this.settings)
      throw new ServiceError(
        'forbidden',
        'This server takes no ID tokens; set AMP_PROFILE_OIDC_ISSUER on it, or use an enrol token.',
      );
    const { issuer, audience, users, userClaim, threadClaim } = this.settings;
    const rules = {
      issuer,
      audience,
      algorithms: ALGORITHMS,
      maxTokenAge: MAX_AGE,
      clockTolerance: 30,
      requiredClaims: ['exp'],
    };
    const keyOf: JWTVerifyGetKey = async (...token) => (await this.keysOf(issuer))(...token);
    const { payload } = await jwtVerify(idToken, keyOf, rules).catch((error) => {
      const isIssuerFailure =
        !(error instanceof errors.JOSEError) ||
        error instanceof errors.JWKSTimeout ||
        error.code === 'ERR_JOSE_GENERIC';
      if (isIssuerFailure) throw issuerUnavailable();
      const fault =
        'claim' in error ? `has a wrong or outdated "${error.claim}"` : "is not signed by the server's issuer";
      throw refusal(`${fault}; make a new one for the audience ${audience}`);
    });
    const user = users.get(Claim.safeParse(payload[userClaim]).data ?? '');
    const externalId = Claim.safeParse(payload[threadClaim]).data;
    if (!user) throw refusal(`has a "${userClaim}" that belongs to no user here; add it to AMP_PROFILE_OIDC_USERS`);
    if (!externalId)
      throw refusal(`names no thread in "${threadClaim}"; make it in an orb, or set AMP_PROFILE_OIDC_THREAD_CLAIM`);
    return { user, externalId, issuedAt: payload.iat ?? 0 };
  }

  private keysOf(issuer: string): Promise<JWTVerifyGetKey> {
    this.keys ??= discover(issuer).catch((error) => {
      this.keys = undefined;
      throw error;
    });
    return this.keys;
  }
}

/** Finds the issuer's keys. Plain HTTP is refused beyond loopback, since anyone on the network could replace them. */
async function discover(issuer: string): Promise<JWTVerifyGetKey> {
  const address = `${checkServerUrl(issuer)}/.well-known/openid-configuration`;
  const answer = await fetch(address, { redirect: 'error', signal: AbortSignal.timeout(ISSUER_TIMEOUT_MS) });
  const found = Discovery.parse(await answer.json());
  if (found.issuer !== issuer) throw issuerUnavailable();
  checkServerUrl(found.jwks_uri);
  return createRemoteJWKSet(new URL(found.jwks_uri), { timeoutDuration: ISSUER_TIMEOUT_MS });
}
