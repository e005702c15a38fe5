import { isLoopback } from '../model/never-sync.ts';
import { hostOfUrl } from '../model/site.ts';
import { ServiceError } from '../protocol/errors.ts';

/** Returns the server's address without a final slash, or throws if it is unsafe to send a token there (X5). */
export function checkServerUrl(url: string, allowPlainHttp = false): string {
  const host = hostOfUrl(url);
  const parsed = host ? new URL(url) : undefined;
  if (!host || !parsed || parsed.username || parsed.password) {
    throw new ServiceError(
      'bad_request',
      'The server address is not a plain http or https URL; set AMP_PROFILE_URL to one such as https://profiles.example.com.',
    );
  }
  if (parsed.protocol === 'http:' && !isLoopback(host) && !allowPlainHttp) {
    throw new ServiceError(
      'bad_request',
      `Plain HTTP would show the token to the network on its way to ${host}; use https, or insist with AMP_PROFILE_ALLOW_HTTP=1.`,
    );
  }
  return parsed.origin + parsed.pathname.replace(/\/+$/, '');
}
