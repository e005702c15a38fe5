import { type Cookie, cookieNameIn, type Item } from './item.ts';

const anyOf = (...patterns: string[]) => new RegExp(patterns.join('|'), 'i');

const CSRF = 'csrf|xsrf|antiforgery|requestverification';
const OAUTH_STATE =
  'nonce|pkce|code.?verifier|(?:^|[._-])state(?:$|[._-][^a-z])|oauth.?state|callback.?url|correlation|' +
  '(?:redirect|return).?(?:to|ur[il])|auth_verification';
// The patterns are narrow, because real sessions have similar names, such as `_garden_session` and `sentrysid`.
const ANALYTICS =
  '^_(?:ga|gid|gat|gcl|gac|fbp|fbc|clck|clsk|pk|dd_s|ttp|pin_unauth|uet[sv]id)(?:$|_)|^_hj(?:session|tldtest)|' +
  '^__(?:utm|hs|stripe_)|^(?:ajs_|amp_[0-9a-f]{6}|amplitude_(?:id|unsent)|mp_\\w+_mixpanel|ph_\\w+_posthog|hubspotutk|' +
  'optimizely(?:enduser|_data)|ai_(?:session|user)$|sentryreplay|statsig\\.|intercom-(?:id|device))';
const BOT_CHECK =
  '^(?:__cf|_cfuvid|cf_clearance|cf_chl|_abck|ak_bmsc|bm_(?:s[vz]?|mi)$|datadome|_px(?:\\d|vid|hd|de|ff)|incap_ses|visid_incap|nlbi_|reese84|' +
  'aws-waf-token|_grecaptcha|__ddg)';
const LOAD_BALANCER =
  '^(?:awsalb|awselb|gclb|gcilb|arraffinity|applicationgatewayaffinity|bigipserver|serverid$|routeid$|route$|' +
  'ingresscookie|heroku-session-affinity|ts01[0-9a-f]{6})';

/** Flash cookies, which are deleted as soon as they are shown. Django calls its own `messages`. */
const ONE_TIME_MESSAGE =
  '(?:^|[._-])flash(?:es|[._-]?(?:message|msg|data|notice|alert|info|success|warning|error)s?)?$|^messages$';
const FLASH_COOKIE = anyOf(ONE_TIME_MESSAGE);
const CSRF_OR_OAUTH_STATE = anyOf(CSRF, OAUTH_STATE);

/** Probes of whether storage works, locks between tabs, and messages from one tab to the others. */
const TRANSIENT = '^__.*test|^lswt-|^__sak$|modernizr|(?:^|[^a-z])(?:lock|mutex|probe|leader)(?:$|[^a-z])|\\.message$';
const TRANSIENT_ENTRY = anyOf(TRANSIENT);

const KNOWN_HARMLESS_COOKIE = anyOf(CSRF, OAUTH_STATE, ANALYTICS, BOT_CHECK, LOAD_BALANCER, ONE_TIME_MESSAGE);
const KNOWN_HARMLESS_ENTRY = anyOf(CSRF, ANALYTICS, BOT_CHECK, 'nonce|pkce|code.?verifier|oauth.?state', TRANSIENT);

const SIGN_IN_NAME = anyOf(
  'sess|token|jwt|auth(?!or(?!iz|is))|log(?:ged)?.?in|sign(?:ed)?.?in|remember|credential|bearer',
  'sid(?:$|[^a-z])|(?:^|[^a-z])sso',
);
const TOKEN_NAME = anyOf('token(?!iz)|credential|bearer|api.?key|oidc\\.user', 'session(?:.?(?:id|key))?$');
/** One random ID in a few thousand contains one of these by chance, so they count only outside such IDs. */
const SHORT_TOKEN_NAME = /jwt|auth(?!or(?!iz|is))|(?:^|[^a-z])sid$/i;
const JWT = /eyJ[\w-]{6,}\.[\w-]{6,}\.[\w-]*/;
const TOKEN_FIELD = /(?:(?:access|refresh|id|auth|session|bearer)[_-]?token|"token|"jwt)\\*"\s*:\s*\\*"[^"\\]/i;
/** Like `TOKEN_FIELD`, for an encoded Map, whose entries are pairs. */
const TOKEN_PAIR = /"(?:(?:access|refresh|id|auth|session|bearer)[_-]?token|token|jwt)","[^"]/i;
/** A cheap pre-filter: every token has one of these in its name or value. */
export const TOKEN_HINT = /eyJ|token|jwt|auth|credential|bearer|api.?key|oidc|session|sid/i;
const EMPTY_TOKEN_FIELD = /(?:token|jwt)\\*"\s*:\s*(?:null|\\*"(?:null)?\\*")/i;
const BLANK = /^(?:|""|null|undefined|deleted|false|\{\}|\[\])$/;
/** A flag or a time stamp beside a token, such as `token_expires_at`, is not a token. */
const FLAG_OR_TIME = /^(?:true|\d{10}|\d{13}|"?\d{4}-\d\d-\d\dT[\d:.]+Z"?)$/;
/** A longer value is a document or a cache, even if it contains a token. */
export const MAX_TOKEN_LENGTH = 64 * 1024;

/** Chunks of one cookie (`name.0`, `name.1`) share a family. */
function familyOf(name: string): string {
  return name.replace(/\.\d+$/, '');
}

function isCredentialCookie({ name, value, httpOnly }: Cookie): boolean {
  const family = familyOf(name).replace(/^__(?:Host|Secure)-/, '');
  return (httpOnly || SIGN_IN_NAME.test(family)) && !BLANK.test(value) && !KNOWN_HARMLESS_COOKIE.test(family);
}

/** Masks a run of letters and digits that looks like a random ID, so that it cannot match a token's name by chance. */
function maskRandomId(run: string): string {
  const words = run.match(/[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g) ?? [];
  if (words.filter(({ length }) => length < 3).length > 4) return '?';
  // "jwt" is the likeliest chance match, and a real JWT is recognised by its value anyway.
  return /\d[a-z]|[a-z]jwt[a-z]/.test(run) ? run.replace(/jwt/gi, '?') : run;
}

function isNamedLikeToken(name: string): boolean {
  if (TOKEN_NAME.test(name)) return true;
  return SHORT_TOKEN_NAME.test(name) && SHORT_TOKEN_NAME.test(name.replace(/[a-z\d]{8,}/gi, maskRandomId));
}

export function isToken(name: string, value: string): boolean {
  if (value.length > MAX_TOKEN_LENGTH || BLANK.test(value) || FLAG_OR_TIME.test(value)) return false;
  if (KNOWN_HARMLESS_ENTRY.test(name)) return false;
  if (JWT.test(value) || TOKEN_FIELD.test(value)) return true;
  return isNamedLikeToken(name) && !EMPTY_TOKEN_FIELD.test(value);
}

function holdsToken(item: Exclude<Item, Cookie>): boolean {
  if (item.kind === 'entry') return isToken(item.name, item.value);
  const value = item.value.replace(TOKEN_PAIR, (pair) => pair.replace('","', '":"'));
  return isToken(item.name.replace(/^"|"$/g, ''), value);
}

const classified = new WeakMap<Item, boolean>();

/** Whether an item looks as if it holds a sign-in (M1). A blanked one holds none. */
export function isCredential(item: Item | null | undefined): boolean {
  if (!item) return false;
  // For a cookie the patterns search only the name, which is cheaper than caching the result.
  if (item.kind === 'cookie') return isCredentialCookie(item);
  let result = classified.get(item);
  if (result === undefined) {
    result = holdsToken(item);
    classified.set(item, result);
  }
  return result;
}

/** Wider than `isCredential`, for imports: a cookie with any name can hold a session if its value looks random (H6). */
export function mayHoldSignIn(item: Item): boolean {
  if (isCredential(item)) return true;
  return (
    item.kind === 'cookie' && !KNOWN_HARMLESS_COOKIE.test(item.name) && /^(?=.*\d)(?=.*[a-z])\S{12,}$/i.test(item.value)
  );
}

/** An entry that a page is likely to remove again at once. */
export function isTransientEntry(item: Item | null): boolean {
  return item?.kind === 'entry' && TRANSIENT_ENTRY.test(item.name);
}

/** False for a cookie that is a credential only because it is HttpOnly. */
export function isNamedLikeSignIn(item: Item): boolean {
  return item.kind !== 'cookie' || SIGN_IN_NAME.test(item.name);
}

/** Whether a cookie is unrelated to any login: a visitor's cookie, or one that is merely HttpOnly, such as a cart. */
export function isIncidental(key: string, { login, visitor }: { login?: boolean; visitor?: boolean }): boolean {
  const name = cookieNameIn(key);
  return name !== undefined && !login && (!!visitor || !SIGN_IN_NAME.test(name));
}

/** A message for the next page that this Chrome loads, such as "Saved" (L11). */
export function isOneTimeMessage({ name }: Cookie): boolean {
  return FLASH_COOKIE.test(name.replace(/^__(?:Host|Secure)-/, ''));
}

/** A CSRF token or the state of an OAuth flow. A login form fails if it changes before the form is sent. */
export function isCsrfOrOauthState(item: Item): boolean {
  return CSRF_OR_OAUTH_STATE.test(item.name);
}

const ONLY_AFTER_LOGIN =
  /(?:access|refresh|id|auth|session)[._-]?token|remember|jwt|(?:^|[._-])(?:auth|refresh)$|^token$/i;

/** Whether sites give this credential only to someone who has logged in. Visitors get session cookies too. */
export function provesLogin(item: Item): boolean {
  // Firebase gives every visitor tokens for messaging and analytics, in databases of their own.
  if (item.kind === 'record' && item.database.startsWith('firebase-')) return false;
  if (/anon|guest|visitor|device/i.test(item.name)) return false;
  if (item.kind === 'cookie') return ONLY_AFTER_LOGIN.test(item.name);
  return /token/i.test(item.name) || JWT.test(item.value) || TOKEN_FIELD.test(item.value);
}
