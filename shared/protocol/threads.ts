import * as z from 'zod';
import { Line, NameOrId } from './text.ts';

export const Renew = z
  .boolean()
  .describe('Read-only, but it hands back the tokens that it renews. It implies `readOnly`.');

export const NewThread = z
  .strictObject({
    profile: NameOrId.nullable(),
    readOnly: z.boolean(),
    renew: Renew,
    title: Line,
    externalId: Line.describe(
      "The host's own ID for it. No two threads of a user have the same, and an enrol token cannot give one.",
    ),
    temporary: z.boolean().describe('It is deleted once its orb has been away for an hour or two.'),
  })
  .partial();
export type NewThread = z.infer<typeof NewThread>;

export const ThreadPatch = NewThread.omit({ externalId: true, temporary: true })
  .extend({ multiplayer: z.boolean(), archived: z.boolean() })
  .partial();
export type ThreadPatch = z.infer<typeof ThreadPatch>;

/** Options for deleting or resetting a thread. An online orb saves first, unless `discard` is set (P9). */
export const ThreadEnding = z.object({ discard: z.stringbool().optional() });
export type ThreadEnding = z.infer<typeof ThreadEnding>;

/** The profile and write access that an orb chooses for its own thread (P5). */
export const OrbChoice = z.strictObject({
  profile: NameOrId.nullable(),
  readOnly: z.boolean().optional(),
  renew: Renew.optional(),
});
export type OrbChoice = z.infer<typeof OrbChoice>;

/** With `isDefault`, a title that the thread already has stays. */
export const OrbTitle = z.strictObject({ title: Line.min(1), isDefault: z.boolean().optional() });
export type OrbTitle = z.infer<typeof OrbTitle>;

export const Thread = z.object({
  id: z.string(),
  title: z.string().nullable(),
  externalId: z.string().nullable(),
  /** The name of the chosen profile. */
  profile: z.string().nullable(),
  profileId: z.string().nullable(),
  readOnly: z.boolean(),
  renew: Renew,
  multiplayer: z.boolean(),
  /** The thread takes only profiles with Allow in Multiplayer until it is reset (G5). */
  wasShared: z.boolean(),
  archived: z.boolean(),
  online: z.boolean(),
  /** The orb's Chrome is running with the chosen profile. */
  ready: z.boolean(),
  /** The name of the profile that its orb last reported. */
  appliedProfile: z.string().nullable(),
  /** Its orb may still hold an earlier profile (G2). */
  clearing: z.boolean(),
  /** Every profile that may be in its orb now, whatever was chosen since (G7). A deleted one has no name. */
  mayHold: z.array(z.object({ id: z.string(), name: z.string().nullable() })),
  createdAt: z.iso.datetime(),
});
export type Thread = z.infer<typeof Thread>;
export const ThreadList = z.object({ threads: z.array(Thread) });

export const IdToken = z.strictObject({ idToken: z.string().max(16_384) });
export const OrbToken = z.object({ orbToken: z.string() });
export const CreatedThread = Thread.extend(OrbToken.shape);
export type CreatedThread = z.infer<typeof CreatedThread>;

export const Link = z.object({ url: z.string(), expiresAt: z.iso.datetime() });
export type Link = z.infer<typeof Link>;
