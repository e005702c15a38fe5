import * as z from 'zod';
import { Line, NameOrId } from './text.ts';
import { Renew } from './threads.ts';

export const UserName = z
  .string()
  .regex(/^[A-Za-z0-9][\w.@+-]{0,99}$/, 'A user name is up to 100 ASCII letters, digits and . _ @ + -, such as ada.');
export const NewUser = z.strictObject({ name: UserName });

export const User = z.object({ id: z.string(), name: z.string() });
export type User = z.infer<typeof User>;
export const CreatedUser = User.extend({ token: z.string() });
export type CreatedUser = z.infer<typeof CreatedUser>;

export const Settings = z.object({
  /** The Profiles switch under Experimental Features (U2). */
  profilesEnabled: z.boolean(),
  /** What the new-thread form starts with (P7). */
  lastProfileId: Line.nullable(),
});
export type Settings = z.infer<typeof Settings>;
export const SettingsPatch = Settings.partial().strict();

/** Whose token this is. */
export const Me = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('user'), user: User, settings: Settings }),
  z.object({
    kind: z.literal('enrol'),
    user: User,
    profileId: z.string().nullable(),
    readOnly: z.boolean(),
    renew: Renew,
  }),
  z.object({ kind: z.literal('orb'), user: User, threadId: z.string() }),
  z.object({ kind: z.literal('admin') }),
]);
export type Me = z.infer<typeof Me>;

const TEN_YEARS = 10 * 366 * 86_400;

export const NewToken = z
  .strictObject({
    /** The default is an enrol token. Only enrol tokens take `profile`, `readOnly` and `renew`. */
    kind: z.enum(['enrol', 'user']),
    label: Line,
    profile: NameOrId,
    readOnly: z.boolean(),
    renew: Renew,
    expiresInSeconds: z.int().min(1).max(TEN_YEARS),
  })
  .partial();
export type NewToken = z.infer<typeof NewToken>;

export const Token = z.object({
  id: z.string(),
  kind: z.enum(['enrol', 'user', 'session']),
  label: z.string().nullable(),
  profileId: z.string().nullable(),
  readOnly: z.boolean(),
  renew: Renew,
  createdAt: z.iso.datetime(),
  expiresAt: z.iso.datetime().nullable(),
});
export type Token = z.infer<typeof Token>;
export const TokenList = z.object({ tokens: z.array(Token) });
export const CreatedToken = Token.extend({ token: z.string() });
export type CreatedToken = z.infer<typeof CreatedToken>;

export const SignIn = z.strictObject({ token: Line });
