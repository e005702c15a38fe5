import * as z from 'zod';
import type { Status } from './status.ts';

/** The server and token in the environment of a command. A new token attaches the agent to that token's thread. */
export const Service = z.object({ url: z.string().optional(), token: z.string().optional() });
export type Service = z.infer<typeof Service>;

/** One line of JSON from a command to the agent. */
export const Request = z.discriminatedUnion('command', [
  z.object({ command: z.literal('status') }),
  /** Answers once Chrome runs with the chosen profile. */
  z.object({ command: z.literal('ready'), service: Service.optional() }),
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
]);
export type Request = z.infer<typeof Request>;

/** Any number of progress lines, then one of the others. */
export type Reply = { progress: string } | { status: Status } | { error: { code: string; message: string } };
