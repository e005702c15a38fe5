import type { Item } from '../../../../shared/model/item.ts';

/** A text inside a stored value, a request or a response. */
export interface Field {
  /** Where it lies. A token's successor is at the same path. */
  path: string;
  name: string;
  value: string;
}

const MAX_DEPTH = 12;
const MAX_FIELDS = 2000;
const TOKEN_NAME = /token|jwt|secret|session|credential|authorization/i;
const REFRESH_NAME = /refresh|(?:^|[^a-z])rt(?:$|[^a-z])/i;
const ABOUT_A_TOKEN = /type|expir|time|[a-z]At$|_at$|ur[il]$|endpoint|csrf|xsrf/i;
const RANDOM = /^(?=.*\d)(?=.*[a-z])[\w.~+/=-]{16,}$/i;
const NAMES_A_TOKEN = /(?:token|jwt|secret|session|credentials?|authorization)$/i;
const KEYWORD = /^(?:true|false|null|undefined|[01])$/i;
const NUMBER_OR_DATE = /^(?:\d{1,15}(?:\.\d+)?|\d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)?)$/i;
const WORD = /^(?:.{1,7}|[A-Za-z][a-z_-]{1,18}|[A-Z_]{1,19})$/;

export const isRefreshName = (name: string) => REFRESH_NAME.test(name) && !ABOUT_A_TOKEN.test(name);
export const isTokenName = (name: string) =>
  isRefreshName(name) || (TOKEN_NAME.test(name) && !ABOUT_A_TOKEN.test(name));

/** A setting such as `autoRefresh` has a name like a token's, so the value counts too. */
export function isTokenField({ name, value }: Field): boolean {
  if (/\s/.test(value) || KEYWORD.test(value)) return false;
  // A short hexadecimal token can have only digits by chance.
  if (isTokenName(name) && NAMES_A_TOKEN.test(name)) return true;
  return !NUMBER_OR_DATE.test(value) && (RANDOM.test(value) || (isTokenName(name) && !WORD.test(value)));
}

/** Sites wrap their JSON in JSON, in percent-encoding and in Base64. Undefined for any other text. */
function unwrap(text: string): unknown {
  const base64 = /^(?:base64-)?(eyJ[\w+/=-]+)$/.exec(text)?.[1];
  try {
    if (base64) return JSON.parse(Buffer.from(base64, 'base64').toString());
    if (/^%(?:7B|5B|22)/i.test(text)) return JSON.parse(decodeURIComponent(text));
    return /^\s*[[{"]/.test(text) ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

/** The texts within a value. A value that has no structure is itself the only one. */
export function fieldsOf(name: string, value: string): Field[] {
  const fields: Field[] = [];
  const visit = (node: unknown, name: string, path: string[]): void => {
    if (path.length > MAX_DEPTH || fields.length >= MAX_FIELDS) return;
    const inner = typeof node === 'string' ? unwrap(node) : node;
    if (typeof inner === 'string') visit(inner, name, [...path, '']);
    else if (inner && typeof inner === 'object') {
      for (const [key, child] of Object.entries(inner)) visit(child, Array.isArray(inner) ? name : key, [...path, key]);
    } else if (typeof node === 'string' && node !== '') fields.push({ path: JSON.stringify(path), name, value: node });
  };
  visit(value, name, []);
  return fields;
}

const tokens = new WeakMap<Item, Field[]>();

/** The parts of a credential that a request could present. */
export function tokensOf(item: Item | null | undefined): Field[] {
  if (!item) return [];
  const found = tokens.get(item) ?? fieldsOf(item.name, item.value).filter(isTokenField);
  tokens.set(item, found);
  return found;
}

/** The tokens of `old` that `next` no longer has. */
export function replacedTokens(old: Item | null | undefined, next: Item | null | undefined): Field[] {
  const kept = new Set(tokensOf(next).map(({ value }) => value));
  return tokensOf(old).filter(({ value }) => !kept.has(value));
}

/** Whether a cookie looks as if it is there only to renew a session. */
export function isRefreshCookie(item: Item): boolean {
  return item.kind === 'cookie' && (isRefreshName(item.name) || /auth|token|refresh|session/i.test(item.path));
}
