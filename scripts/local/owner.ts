import { existsSync, rmSync, writeFileSync } from 'node:fs';
import * as z from 'zod';
import { storedLogin, storeLogin } from '../../agent/config/login.ts';
import { readText } from '../../agent/util/files.ts';
import { Client, ServiceError } from '../../shared/client/index.ts';
import { runJson } from './child.ts';

const USER = 'owner';
const LABEL = ['--label', 'npm start'];
const Issued = z.object({ token: z.string() });
const UserList = z.object({ users: z.array(z.object({ name: z.string() })) });

/** Returns the error code with which the server rejects a token, or undefined if the token is valid. */
export async function tokenErrorCode(
  url: string,
  token: string,
): Promise<'token_revoked' | 'unauthorized' | undefined> {
  try {
    await new Client({ url, token }).me();
    return undefined;
  } catch (error) {
    if (error instanceof ServiceError && (error.code === 'token_revoked' || error.code === 'unauthorized'))
      return error.code;
    throw error;
  }
}

/** The user that `npm start` creates. The server shows a token only once, so it is stored beside the data folder. */
export class Owner {
  readonly tokenPath: string;
  /** A file that exists from the creation of the user until the first profile and threads exist. */
  private readonly unseededMarker: string;
  private readonly earlierToken?: string;

  constructor(private readonly serverEnv: NodeJS.ProcessEnv & { AMP_PROFILE_DATA_DIR: string }) {
    this.tokenPath = `${serverEnv.AMP_PROFILE_DATA_DIR}.token`;
    this.unseededMarker = `${serverEnv.AMP_PROFILE_DATA_DIR}.new`;
    this.earlierToken = readText(this.tokenPath);
  }

  /** Call this before the server starts. Otherwise the server creates the user itself, with no token. */
  async addIfMissing(): Promise<void> {
    const { users } = UserList.parse(await runJson('amp-profile-server', ['user', 'list'], this.serverEnv));
    if (users.some(({ name }) => name.toLowerCase() === USER)) return;
    writeFileSync(this.unseededMarker, '');
    await this.issue('add');
  }

  /** Runs `seed` for a new user only, so that whatever the user deletes stays deleted. */
  async seedOnce(seed: () => Promise<void>): Promise<void> {
    if (!existsSync(this.unseededMarker)) return;
    await seed();
    rmSync(this.unseededMarker);
  }

  /** Returns the stored token, or a new one if the stored one is no longer valid. */
  async token(url: string): Promise<string> {
    const kept = readText(this.tokenPath);
    return kept && !(await tokenErrorCode(url, kept)) ? kept : this.issue('token');
  }

  /** Logs the CLI in, unless the user has logged it in by hand. Returns false if that login is for another server. */
  async logIn(url: string, token: string): Promise<boolean> {
    const stored = storedLogin();
    const isOurs = !stored || [token, this.earlierToken].includes(stored.token);
    if (!isOurs && stored.url !== url) return false;
    if (isOurs || (await tokenErrorCode(url, stored.token))) storeLogin({ url, token });
    return true;
  }

  private async issue(command: 'add' | 'token'): Promise<string> {
    const { token } = Issued.parse(
      await runJson('amp-profile-server', ['user', command, USER, ...LABEL], this.serverEnv),
    );
    writeFileSync(this.tokenPath, token, { mode: 0o600 });
    return token;
  }
}
