/** The server and token that the environment names. Pasted values often bring white space or a last slash along. */
export function serviceFrom(env: NodeJS.ProcessEnv): { url?: string; token?: string } {
  return {
    url: env.AMP_PROFILE_URL?.trim().replace(/\/+$/, '') || undefined,
    token: env.AMP_PROFILE_TOKEN?.trim() || undefined,
  };
}

/** X5: a token goes over plain HTTP only to loopback, unless the user insists. */
export function allowsPlainHttp(env: NodeJS.ProcessEnv): boolean {
  return env.AMP_PROFILE_ALLOW_HTTP === '1';
}
