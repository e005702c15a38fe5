import * as z from 'zod';
import { ProfileName } from '../model/names.ts';
import { SignInState } from '../model/sign-in-state.ts';

const HOST_RULE = 'A never-sync entry is a host name without scheme, port or path, such as bank.example.';
export const Host = z
  .string()
  .trim()
  .toLowerCase()
  .max(253, HOST_RULE)
  .regex(/^[a-z0-9_-]+(?:\.[a-z0-9_-]+)*$/, HOST_RULE);

const Toggles = z.object({ allowAgent: z.boolean(), allowMultiplayer: z.boolean() });

export const NewProfile = z.strictObject({ name: ProfileName, ...Toggles.partial().shape });
export type NewProfile = z.infer<typeof NewProfile>;

export const ProfilePatch = NewProfile.extend({ neverSync: z.array(Host).max(500) }).partial();
export type ProfilePatch = z.infer<typeof ProfilePatch>;

export const Profile = z.object({
  id: z.string(),
  name: z.string(),
  ...Toggles.shape,
  neverSync: z.array(z.string()),
  signedInSites: z.array(z.string()),
  /** The hosts of those sign-ins. One with a leading dot is a cookie that all hosts of that domain share. */
  signedInHosts: z.array(z.string()),
  /** The hosts that have turned the profile's sign-in away. */
  expiredHosts: z.array(z.string()),
  /** Hosts that are known not to be signed in, although a cookie in `signedInHosts` may reach them. */
  signedOutHosts: z.array(z.string()),
  /** The profile's sites cannot be read, so `signedInSites` is empty whatever it holds. */
  damaged: z.literal(true).optional(),
  createdAt: z.iso.datetime(),
});
export type Profile = z.infer<typeof Profile>;
export const ProfileList = z.object({ profiles: z.array(Profile) });

export const HostSummary = z.object({
  host: z.string(),
  state: SignInState,
  /** When a page last showed that the sign-in works. */
  workedAt: z.iso.datetime().nullable(),
  /** Where to sign in again, for a host that has expired. */
  url: z.string().optional(),
  passwords: z.int(),
});
export type HostSummary = z.infer<typeof HostSummary>;

export const SiteSummary = z.object({
  site: z.string(),
  /** Whether `state` is `signed_in` or `unknown`. */
  signedIn: z.boolean(),
  /** The best of its hosts' states. */
  state: SignInState,
  hosts: z.array(HostSummary),
  passwords: z.int(),
  /** How many cookies and storage entries it has. */
  items: z.int(),
  updatedAt: z.iso.datetime(),
});
export type SiteSummary = z.infer<typeof SiteSummary>;
/** A response header of sign-out and forget: the parent domains whose cookies were removed too (H5). */
export const SHARED_DOMAINS_HEADER = 'amp-profile-shared-domains';
export const SiteList = z.object({ sites: z.array(SiteSummary) });

export const ActivityKind = z.enum([
  'used',
  'signed-in',
  'signed-out',
  'lost-conflict',
  'uncoordinated-renewal',
  'forgot',
  'imported',
]);
export type ActivityKind = z.infer<typeof ActivityKind>;

export const LogEntry = z.object({
  at: z.iso.datetime(),
  kind: ActivityKind,
  site: z.string().nullable(),
  /** Null for what the owner did. */
  threadId: z.string().nullable(),
  threadTitle: z.string().nullable(),
});
export type LogEntry = z.infer<typeof LogEntry>;
/** Newest first. */
export const ActivityLog = z.object({ entries: z.array(LogEntry) });
