import { getDomain } from 'tldts';

/** The registrable domain of a host, else the bare host. A cookie's leading dot is ignored. */
export function siteOfHost(host: string): string {
  const bare = host.replace(/^\./, '').toLowerCase();
  return getDomain(bare, { allowPrivateDomains: true, extractHostname: false }) ?? bare;
}

/** The host of an http or https address. Nothing else has a site. */
export function hostOfUrl(url: string): string | undefined {
  return /^https?:\/\//.test(url) && URL.canParse(url) ? new URL(url).hostname : undefined;
}

export function siteOfUrl(url: string): string | undefined {
  const host = hostOfUrl(url);
  return host && siteOfHost(host);
}

/** The site of what a person typed or pasted: a site, a host, or an address. */
export function siteAsTyped(text: string): string {
  const typed = text.trim().toLowerCase();
  return siteOfUrl(typed.includes('://') ? typed : `https://${typed.replace(/^\./, '')}`) ?? typed;
}
