/** A token's prefix shows its kind without a request to the server. */
export const TOKEN_PREFIX = {
  user: 'apu_',
  enrol: 'ape_',
  orb: 'apo_',
  admin: 'apa_',
  /** A one-time sign-in link, and the browser session that it becomes. */
  link: 'apl_',
  session: 'aps_',
  desktop: 'apd_',
} as const;

export type TokenKind = keyof typeof TOKEN_PREFIX;

export function kindOfToken(token: string): TokenKind | undefined {
  return (Object.keys(TOKEN_PREFIX) as TokenKind[]).find((kind) => token.startsWith(TOKEN_PREFIX[kind]));
}
