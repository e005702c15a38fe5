import * as z from 'zod';
import type { Cookie } from '../model/item.ts';
import { addCookie, expiryInSeconds } from './cookie-rules.ts';
import type { Imported } from './imported.ts';

const Flag = z.union([z.boolean(), z.stringbool(), z.literal([0, 1]).transform(Boolean)]).nullish();

/** A date must name its time zone, or the same file would give another expiry on another machine. */
const Time = z.union([
  z.number(),
  z
    .string()
    .regex(/^(?:-?\d+(?:\.\d+)?)?$/)
    .transform(Number),
  z
    .string()
    .regex(/^session$/i)
    .transform(() => 0),
  z
    .string()
    .regex(/\d{4}.*\d:\d\d.*(?:Z|GMT|UTC|[+-]\d\d:?\d\d)/)
    .transform((date) => Date.parse(date) / 1000)
    .pipe(z.number()),
]);

const SAME_SITE = {
  strict: 'Strict',
  lax: 'Lax',
  none: 'None',
  no_restriction: 'None',
  unspecified: undefined,
  '': undefined,
} as const;
const PRIORITY = { low: 'Low', medium: undefined, high: 'High' } as const;
const wordOf = <T extends Record<string, string | undefined>>(words: T) =>
  z
    .string()
    .toLowerCase()
    .refine((word) => Object.hasOwn(words, word))
    .transform((word) => words[word as keyof T])
    .nullish();

const Partition = z.object({
  topLevelSite: z.string().optional(),
  sourceOrigin: z.string().optional(),
  hasCrossSiteAncestor: z.boolean().optional(),
});

/** A cookie as Playwright, Puppeteer, agent-browser and the browser extensions write it. */
const JsonCookie = z.object({
  name: z.string(),
  value: z.string(),
  domain: z.string().nullish(),
  url: z.url({ protocol: /^https?$/ }).nullish(),
  hostOnly: Flag,
  path: z.string().nullish(),
  secure: Flag,
  httpOnly: Flag,
  session: Flag,
  expires: Time.nullish(),
  expirationDate: Time.nullish(),
  expiry: Time.nullish(),
  sameSite: wordOf(SAME_SITE),
  priority: wordOf(PRIORITY),
  partitionKey: z
    .union([z.string().transform((topLevelSite): z.infer<typeof Partition> => ({ topLevelSite })), Partition])
    .nullish(),
  _crHasCrossSiteAncestor: Flag,
});

const FIELDS = new Map(Object.keys(JsonCookie.shape).map((field) => [field.toLowerCase().replaceAll('_', ''), field]));

/** Tools in other languages write `HttpOnly` or `http_only`. Ignoring such a field would weaken the cookie. */
const withNormalFieldNames = (cookie: unknown) =>
  Object.fromEntries(
    Object.entries(cookie ?? {}).map(([field, value]) => [
      FIELDS.get(field.toLowerCase().replace(/[ _-]/g, '')),
      value,
    ]),
  );

function cookieOf(json: z.infer<typeof JsonCookie>): Omit<Cookie, 'kind'> {
  const url = json.url && !json.domain ? new URL(json.url) : undefined;
  const given = url?.hostname ?? json.domain ?? '';
  const isHostOnly = json.hostOnly ?? !given.startsWith('.');
  const topLevelSite = json.partitionKey?.topLevelSite ?? json.partitionKey?.sourceOrigin;
  const hasCrossSiteAncestor = json.partitionKey?.hasCrossSiteAncestor ?? json._crHasCrossSiteAncestor ?? true;
  return {
    name: json.name,
    value: json.value,
    domain: given.replace(/^\.?/, isHostOnly ? '' : '.'),
    path: url?.pathname.replace(/[^/]*$/, '') ?? json.path ?? '/',
    expires: json.session ? undefined : expiryInSeconds(json.expirationDate ?? json.expires ?? json.expiry ?? 0),
    httpOnly: json.httpOnly ?? false,
    secure: url ? url.protocol === 'https:' : (json.secure ?? false),
    sameSite: json.sameSite ?? undefined,
    priority: json.priority ?? undefined,
    partitionKey: topLevelSite ? { topLevelSite: topLevelSite.replace(/\/$/, ''), hasCrossSiteAncestor } : undefined,
  };
}

export function looksLikeCookie(value: unknown): boolean {
  const fields = withNormalFieldNames(value);
  return 'name' in fields && 'value' in fields && ('domain' in fields || 'url' in fields);
}

export function addJsonCookies(into: Imported, cookies: readonly unknown[], now: number): void {
  cookies.forEach((cookie, index) => {
    const place = `cookie number ${index + 1}`;
    const { data, error } = JsonCookie.safeParse(withNormalFieldNames(cookie));
    if (data) addCookie(into, cookieOf(data), place, now);
    else
      into.skipped.push({ what: place, reason: `its "${String(error.issues[0]?.path[0])}" is missing or not valid` });
  });
}
