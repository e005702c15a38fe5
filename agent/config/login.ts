import { homedir } from 'node:os';
import { join } from 'node:path';
import * as z from 'zod';
import { Failure } from '../util/failure.ts';
import { placeJsonFile, readJsonFile } from '../util/json-file.ts';
import { homeFrom } from './home.ts';
import { clientOf, storedIdentity } from './identity.ts';
import { serviceFrom } from './service.ts';

const Login = z.object({ url: z.string(), token: z.string() });
export type Login = z.infer<typeof Login>;

/** Outside the orb's home, which a user token never enters (X6). */
const loginPath = () => join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'amp-profile', 'login.json');

export function storeLogin(login: Login): void {
  placeJsonFile(loginPath(), login);
}

export function storedLogin(): Login | undefined {
  return readJsonFile(loginPath(), Login);
}

/** The environment's token, else the stored login, which goes only to the server that it was made for. */
export function currentLogin(): Login {
  const stored = storedLogin();
  const { url = stored?.url, token = url === stored?.url ? stored?.token : undefined } = serviceFrom(process.env);
  if (url && token) return { url, token };
  throw new Failure(
    'You are not logged in; run "amp-profile login <url>", or set AMP_PROFILE_URL and AMP_PROFILE_TOKEN.',
  );
}

export function userClient() {
  return clientOf(currentLogin());
}

/** A client with this orb's token if there is an orb, or else with the user's. */
export function orbOrUserClient() {
  return clientOf(storedIdentity(homeFrom(process.env), process.env) ?? currentLogin());
}
