import { getDomain } from 'tldts';

/** The registrable domain of a host, else the bare host. A cookie's leading dot is ignored. */
export function siteOfHost(host: string): string {
  const bare = host.replace(/^\./, '').toLowerCase();
  return getDomain(bare, { allowPrivateDomains: true, extractHostname: false }) ?? bare;
}

/** Returns the host of an http or https URL, or undefined for any other. */
export function hostOfUrl(url: string): string | undefined {
  return /^https?:\/\//.test(url) && URL.canParse(url) ? new URL(url).hostname : undefined;
}

export function siteOfUrl(url: string): string | undefined {
  const host = hostOfUrl(url);
  return host && siteOfHost(host);
}
