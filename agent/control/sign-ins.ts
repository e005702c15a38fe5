import { homeFrom } from '../config/home.ts';
import { Failure } from '../util/failure.ts';
import { askAgent } from './client.ts';
import type { CheckResult, OrbSites } from './requests.ts';

const noAgent = (nextStep = '') =>
  new Failure(`The agent is not running; start it with "amp-profile agent --detach"${nextStep}.`);

/** The sites of this orb's profile. The agent asks the server, which is faster than loading a client here. */
export async function orbSites(): Promise<OrbSites> {
  const answer = await askAgent(homeFrom(process.env), { command: 'sites' });
  if (!answer) throw noAgent(', or name a profile');
  return answer;
}

export async function checkSignIn(url: string): Promise<CheckResult> {
  const answer = await askAgent(homeFrom(process.env), { command: 'check', url });
  if (!answer) throw noAgent();
  return answer;
}
