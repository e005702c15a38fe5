import { execSync } from 'node:child_process';
import * as z from 'zod';
import { Client } from '../../shared/client/client.ts';
import { fingerprint } from '../../shared/model/fingerprint.ts';
import { Assignment } from '../../shared/protocol/sync.ts';
import { kindOfToken } from '../../shared/protocol/token-kinds.ts';
import { Failure } from '../util/failure.ts';
import { readJsonFile, writeJsonFile } from '../util/json-file.ts';
import type { Home } from './home.ts';
import { allowsPlainHttp, serviceFrom } from './service.ts';
import { placeName } from './title.ts';

const ID_TOKEN_MS = 30_000;

/** The orb's server and token, and the last assignment that it received. */
export const Identity = z.object({
  url: z.string(),
  token: z.string(),
  /** The fingerprint of the enrol or ID token that was exchanged for `token`. */
  enrolledWith: z.string().optional(),
  revoked: z.boolean().optional(),
  assignment: Assignment,
  /** The assignment of this generation was left with `none --discard` while the server was unreachable. */
  leftGeneration: z.int().optional(),
});
export type Identity = z.infer<typeof Identity>;

export function clientOf({ url, token }: { url: string; token?: string }): Client {
  return new Client({ url, token, allowPlainHttp: allowsPlainHttp(process.env) });
}

const isFor = ({ token, revoked, enrolledWith }: Identity, given: string) =>
  given === token || (!revoked && fingerprint(given) === enrolledWith);

const isOfPerson = (token: string) => kindOfToken(token) === 'user' || kindOfToken(token) === 'admin';

/** The identity that this home already has, if the environment names no other. */
export function storedIdentity(home: Home, env: NodeJS.ProcessEnv): Identity | undefined {
  const stored = readJsonFile(home.identity, Identity);
  const { url = stored?.url, token } = serviceFrom(env);
  return stored && url && (!token || isFor(stored, token)) ? { ...stored, url } : undefined;
}

/** An orb that has no stored secret asks its host who it is. */
function idTokenFrom({ AMP_PROFILE_ID_TOKEN_COMMAND: command }: NodeJS.ProcessEnv): string | undefined {
  try {
    return (
      command &&
      execSync(command, { encoding: 'utf8', stdio: ['ignore', 'pipe', 'ignore'], timeout: ID_TOKEN_MS }).trim()
    );
  } catch {
    throw new Failure('AMP_PROFILE_ID_TOKEN_COMMAND failed; run it by hand to see why.');
  }
}

async function orbTokenFor(url: string, token: string): Promise<string> {
  if (kindOfToken(token) === 'enrol')
    return (await clientOf({ url, token }).createThread({ title: placeName() })).orbToken;
  if (!token.startsWith('eyJ')) return token;
  const { orbToken } = await clientOf({ url }).enrol(token);
  // The ID token is used up, so a missing title must not cost the orb its new token.
  await clientOf({ url, token: orbToken })
    .setOrbTitle({ title: placeName(), isDefault: true })
    .catch(() => {});
  return orbToken;
}

/** Whether a command brings a token that is to replace the orb's. A user's token is meant for other commands. */
export function isNewToken(identity: Identity, token: string | undefined): boolean {
  return !!token && !isFor(identity, token) && !isOfPerson(token);
}

export async function establishIdentity(home: Home, env: NodeJS.ProcessEnv): Promise<Identity> {
  const stored = storedIdentity(home, env);
  if (stored) return stored;
  const identity = await newIdentity(home, env);
  writeJsonFile(home.identity, identity);
  return identity;
}

/** A new token is tried on the server before it replaces the old one, so that a wrong one loses nothing. */
export async function newIdentity(home: Home, env: NodeJS.ProcessEnv): Promise<Identity> {
  const { url = readJsonFile(home.identity, Identity)?.url, token: given = idTokenFrom(env) } = serviceFrom(env);
  if (!url) throw new Failure("AMP_PROFILE_URL is not set; set it to your amp-profile server's address.");
  if (!given)
    throw new Failure("AMP_PROFILE_TOKEN is not set; set it to this thread's orb token, or to an enrol token.");
  if (isOfPerson(given)) {
    throw new Failure(
      'A user token must never enter an orb; make an enrol token with "amp-profile token create" and set AMP_PROFILE_TOKEN to that.',
    );
  }

  const token = await orbTokenFor(url, given);
  const enrolledWith = token === given ? undefined : fingerprint(given);
  return { url, token, enrolledWith, assignment: await clientOf({ url, token }).assignment() };
}
