import * as z from 'zod';
import type { SiteSummary } from '../../shared/protocol/profiles.ts';
import type { AskedSignIn } from '../../shared/protocol/requests.ts';
import type { Status } from './status.ts';

/** The server and token in the environment of a command. A new token attaches the agent to that token's thread. */
export const Service = z.object({ url: z.string().optional(), token: z.string().optional() });
export type Service = z.infer<typeof Service>;

/** One line of JSON from a command to the agent. */
export const Request = z.discriminatedUnion('command', [
  z.object({ command: z.literal('status') }),
  /** Answers once Chrome runs with the chosen profile. */
  z.object({ command: z.literal('ready'), service: Service.optional(), title: z.string().optional() }),
  z.object({
    command: z.literal('choose'),
    profile: z.string().nullable(),
    readOnly: z.boolean().optional(),
    renew: z.boolean().optional(),
    discard: z.boolean().optional(),
    service: Service.optional(),
  }),
  z.object({ command: z.literal('save') }),
  z.object({ command: z.literal('stop') }),
  z.object({ command: z.literal('sites') }),
  z.object({ command: z.literal('check'), url: z.string() }),
  z.object({ command: z.literal('ask'), url: z.string(), reason: z.string().optional() }),
  z.object({ command: z.literal('await-answer'), id: z.string(), url: z.string() }),
]);
export type Request = z.infer<typeof Request>;

export interface OrbSites {
  profile: string;
  sites: SiteSummary[];
}

export interface CheckResult {
  host: string;
  isLoginPage: boolean;
  /** The HTTP status of the last page. */
  status: number;
}

type Answers = { sites: OrbSites; check: CheckResult; ask: AskedSignIn; 'await-answer': AskedSignIn };
/** Every other command answers with the orb's status. */
export type AnswerTo<R extends Request> = R['command'] extends infer Name
  ? Name extends keyof Answers
    ? Answers[Name]
    : Status
  : never;

/** Any number of progress lines, then one of the others. */
export type Reply = { progress: string } | { status: AnswerTo<Request> } | { error: { code: string; message: string } };
