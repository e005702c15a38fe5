import { homedir } from 'node:os';
import { join, resolve, sep } from 'node:path';
import * as z from 'zod';
import { Host } from '../../shared/protocol/profiles.ts';

const DEFAULT_PORT = 4780;

const list = z.string().transform((text) => text.split(',').flatMap((entry) => entry.trim() || []));
const count = (fallback: number) => z.coerce.number().int().min(1).default(fallback).describe('a whole number above 0');

/** Each description completes the sentence "set it to …". */
const Environment = z.object({
  PORT: z.coerce.number().int().min(0).max(65_535).default(DEFAULT_PORT).describe('a number from 0 to 65535'),
  HOST: z.string().default('127.0.0.1'),
  PUBLIC_URL: z
    .url({ protocol: /^https?$/, abort: true })
    .refine((url) => new URL(url).pathname === '/')
    .optional()
    .describe('an origin with no path, such as https://profiles.example.com'),
  DATABASE_URL: z
    .string()
    .regex(/^postgres(?:ql)?:\/\//)
    .optional()
    .describe('a postgres:// address, or leave it out to use SQLite'),
  AMP_PROFILE_DATA_DIR: z.string().default(join(homedir(), '.local/share/amp-profile-server')),
  AMP_PROFILE_KEY_FILE: z.string().default(join(homedir(), '.config/amp-profile-server/master.key')),
  AMP_PROFILE_KEY: z.string().optional(),
  AMP_PROFILE_NEVER_SYNC: list.pipe(z.array(Host)).default([]).describe('host names with commas between them'),
  AMP_PROFILE_OIDC_ISSUER: z
    .url({ protocol: /^https?$/ })
    .optional()
    .describe("the issuer's https address"),
  AMP_PROFILE_OIDC_AUDIENCE: z.string().optional(),
  AMP_PROFILE_OIDC_USERS: list
    .pipe(
      z.array(
        z
          .string()
          .transform((pair) => pair.split(/\s*=\s*(?=[^=]*$)/))
          .pipe(z.tuple([z.string().min(1), z.string().min(1)])),
      ),
    )
    .default([])
    .describe('pairs such as their-id=our-user-name, with commas between them'),
  AMP_PROFILE_OIDC_USER_CLAIM: z.string().default('user_id'),
  AMP_PROFILE_OIDC_THREAD_CLAIM: z.string().default('thread_id'),
  AMP_PROFILE_S3_BUCKET: z.string().optional(),
  AMP_PROFILE_S3_ENDPOINT: z
    .url({ protocol: /^https?$/ })
    .optional()
    .describe('an http or https address'),
  AWS_REGION: z.string().default('us-east-1'),
  AMP_PROFILE_TRUST_PROXY: list
    .pipe(z.array(z.union([z.ipv4(), z.ipv6(), z.cidrv4(), z.cidrv6()])))
    .default([])
    .describe('IP addresses or ranges with commas between them'),
  AMP_PROFILE_WEBHOOK_URL: z
    .url({ protocol: /^https?$/, abort: true })
    .refine((url) => !new URL(url).username)
    .optional()
    .describe('an http or https address with no user name in it'),
  AMP_PROFILE_WEBHOOK_SECRET: z.string().trim().optional(),
  AMP_PROFILE_MAX_SOCKETS: count(20_000),
  AMP_PROFILE_REQUESTS_PER_MINUTE: count(30_000),
  LOG_LEVEL: z
    .enum(['debug', 'info', 'warn', 'error', 'silent'])
    .default('info')
    .describe('debug, info, warn, error or silent'),
});

export type Config = ReturnType<typeof readConfig>;

export function readConfig(variables: NodeJS.ProcessEnv = process.env) {
  const parsed = Environment.safeParse(Object.fromEntries(Object.entries(variables).filter(([, value]) => value)));
  if (!parsed.success) {
    const name = parsed.error.issues[0]?.path[0] as keyof typeof Environment.shape;
    throw new Error(`${name} is not valid; set it to ${Environment.shape[name].description}.`);
  }
  const env = parsed.data;
  const bucket = env.AMP_PROFILE_S3_BUCKET;
  const [dataDir, keyFile] = [resolve(env.AMP_PROFILE_DATA_DIR), resolve(env.AMP_PROFILE_KEY_FILE)];
  if (!env.AMP_PROFILE_KEY && keyFile.startsWith(dataDir + sep)) {
    throw new Error(
      'The key file is inside the data folder, so any copy of the data could be read; set AMP_PROFILE_KEY_FILE to a place outside it.',
    );
  }
  return {
    port: env.PORT,
    host: env.HOST,
    publicUrl: env.PUBLIC_URL && new URL(env.PUBLIC_URL).origin,
    databaseUrl: env.DATABASE_URL,
    dataDir,
    keyFile,
    key: env.AMP_PROFILE_KEY,
    neverSync: env.AMP_PROFILE_NEVER_SYNC,
    oidc: oidcFrom(env),
    s3: bucket ? { bucket, endpoint: env.AMP_PROFILE_S3_ENDPOINT, region: env.AWS_REGION } : undefined,
    webhook: env.AMP_PROFILE_WEBHOOK_URL
      ? { url: env.AMP_PROFILE_WEBHOOK_URL, secret: env.AMP_PROFILE_WEBHOOK_SECRET }
      : undefined,
    trustedProxies: env.AMP_PROFILE_TRUST_PROXY,
    maxSockets: env.AMP_PROFILE_MAX_SOCKETS,
    requestsPerMinute: env.AMP_PROFILE_REQUESTS_PER_MINUTE,
    logLevel: env.LOG_LEVEL,
  };
}

/** An audience is required. Without one, an ID token for any other service would be accepted. */
function oidcFrom(env: z.infer<typeof Environment>) {
  const { AMP_PROFILE_OIDC_ISSUER: issuer, AMP_PROFILE_OIDC_AUDIENCE: audience, AMP_PROFILE_OIDC_USERS: users } = env;
  if (!issuer) return undefined;
  if (!audience || users.length === 0) {
    throw new Error(
      'AMP_PROFILE_OIDC_ISSUER is set alone; set AMP_PROFILE_OIDC_AUDIENCE and AMP_PROFILE_OIDC_USERS too.',
    );
  }
  return {
    issuer,
    audience,
    users: new Map(users),
    userClaim: env.AMP_PROFILE_OIDC_USER_CLAIM,
    threadClaim: env.AMP_PROFILE_OIDC_THREAD_CLAIM,
  };
}

/** The origin at which users reach the server. */
export function originOf({ publicUrl, host, port }: Config, actualPort = port): string {
  const reachable = host === '0.0.0.0' || host === '::' ? '127.0.0.1' : host;
  return publicUrl ?? new URL(`http://${reachable.includes(':') ? `[${reachable}]` : reachable}:${actualPort}`).origin;
}

export const signInUrl = (origin: string, secret: string) => `${origin}/sign-in#${secret}`;
