import * as z from 'zod';

export const MAX_REASON_LENGTH = 500;
export const ADDRESS_RULE =
  'That is not an http or https address; give a whole one, such as https://example.com/login.';

export const NewSignInRequest = z.strictObject({
  url: z.string().max(8192),
  reason: z
    .string()
    .max(10_000)
    .optional()
    .describe(`It is shown as one line of up to ${MAX_REASON_LENGTH} characters.`),
  tabId: z.string().max(64).optional().describe('The tab in which the orb has opened the address.'),
});
export type NewSignInRequest = z.infer<typeof NewSignInRequest>;

/** An orb's request that its owner sign in to a site (P12). */
export const SignInRequest = z.object({
  id: z.string(),
  url: z.string(),
  host: z.string(),
  /** A coding agent wrote this, so it must not be trusted. */
  reason: z.string(),
  /** The profile's name. */
  profile: z.string(),
  profileId: z.string(),
  /** The threads that are waiting, in the order in which they asked. */
  threadIds: z.array(z.string()),
  /** The tab that shows the address, by thread. */
  tabs: z.record(z.string(), z.string()),
  createdAt: z.iso.datetime(),
});
export type SignInRequest = z.infer<typeof SignInRequest>;
export const SignInRequestList = z.object({ requests: z.array(SignInRequest) });

export const RequestState = z.enum(['open', 'signed_in', 'done', 'declined']);
export type RequestState = z.infer<typeof RequestState>;

/** What an orb learns of a request. `link` is for the owner, and works only after signing in to the web app. */
export const AskedSignIn = z.object({
  id: z.string(),
  state: RequestState,
  link: z.string(),
  /** The tab that this orb has opened for the request, if it has asked before. */
  tabId: z.string().optional(),
});
export type AskedSignIn = z.infer<typeof AskedSignIn>;

export const RequestAnswer = z.strictObject({ outcome: z.enum(['done', 'declined']) });
export type RequestAnswer = z.infer<typeof RequestAnswer>;
