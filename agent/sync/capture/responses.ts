import { type Cookie as ParsedCookie, parseSetCookie } from 'set-cookie-parser';
import type { Cookie } from '../../../shared/model/item.ts';
import { siteOfUrl } from '../../../shared/model/site.ts';
import type { CookieDetails } from '../../chrome/cookie-jar.ts';
import type { ResponseReport, StoredReport } from '../../chrome/watcher-script.ts';
import type { Exchange } from '../replica/evidence/burst.ts';
import { exchangeOf, headerValues } from './exchange.ts';

/** Chrome says when a response's cookies are stored; this only bounds the wait. */
const STORE_TIMEOUT_MS = 1000;
/** A cookie's event can trail that word by a little. */
const TRAILING_MS = 100;

interface SetCookie {
  name: string;
  value: string;
  priority: Cookie['priority'];
  deletes: boolean;
}

function setCookiesOf({ responseHeaders }: ResponseReport): SetCookie[] {
  const headers = headerValues(responseHeaders, 'set-cookie').flatMap((header) => header.split('\n'));
  // Without `silent` the parser prints the names and attributes that it rejects.
  const cookies: (ParsedCookie & { priority?: string })[] = parseSetCookie(headers, {
    decodeValues: false,
    silent: true,
  });
  return cookies.map(({ name, value, priority = '', maxAge, expires }) => ({
    name: name.trim(),
    value: value.trim(),
    priority: ({ low: 'Low', high: 'High' } as const)[priority.toLowerCase()],
    deletes: maxAge === undefined ? !!expires && expires.getTime() <= Date.now() : maxAge <= 0,
  }));
}

/** A response whose cookies are arriving as events. */
export class Response {
  isStored = false;
  readonly stored: Promise<void>;
  readonly markStored: () => void;
  private readonly host: string;
  private readonly expected: SetCookie[];
  private readonly clearsCookies: boolean;

  constructor(
    readonly report: ResponseReport,
    readonly exchange: Exchange,
  ) {
    this.host = new URL(report.url).hostname;
    this.expected = setCookiesOf(report);
    this.clearsCookies = headerValues(report.responseHeaders, 'clear-site-data').some((types) =>
      /cookies|\*/.test(types),
    );
    const { promise, resolve } = Promise.withResolvers<void>();
    this.stored = promise;
    this.markStored = () => {
      this.isStored = true;
      resolve();
    };
  }

  get touchesCookies(): boolean {
    return this.clearsCookies || this.expected.length > 0;
  }

  /** If this response explains the event, returns what its header adds to it. */
  claim(cookie: Cookie, removed: boolean): CookieDetails | undefined {
    const domain = cookie.domain.replace(/^\./, '');
    if (removed && this.clearsCookies && siteOfUrl(`https://${domain}`) === siteOfUrl(this.report.url)) return {};
    if (this.host !== domain && !this.host.endsWith(`.${domain}`)) return undefined;
    const at = this.expected.findIndex(
      ({ name, value, deletes }) => name === cookie.name && (removed ? deletes : value === cookie.value),
    );
    const [header] = at < 0 ? [] : this.expected.splice(at, 1);
    if (header && !this.touchesCookies) this.markStored();
    const { protocol, port } = new URL(this.report.url);
    const isHttps = protocol === 'https:';
    const sourceScheme = isHttps || cookie.secure ? 'Secure' : 'NonSecure';
    return header && { priority: header.priority, sourceScheme, sourcePort: Number(port) || (isHttps ? 443 : 80) };
  }
}

/** Tells which response caused a cookie event. */
export class Responses {
  private readonly open = new Set<Response>();
  private readonly redirects = new Map<string, Exchange>();

  add(report: ResponseReport): Response {
    const exchange = exchangeOf(report, Date.now(), this.redirects.get(report.requestId));
    this.redirects.delete(report.requestId);
    if (headerValues(report.responseHeaders, 'location').length > 0) this.remember(report.requestId, exchange);

    const response = new Response(report, exchange);
    if (!response.touchesCookies) response.markStored();
    else this.follow(response);
    return response;
  }

  markStored({ requestId, url }: StoredReport): void {
    [...this.open]
      .find(({ report, isStored }) => !isStored && report.requestId === requestId && report.url === url)
      ?.markStored();
  }

  claim(cookie: Cookie, removed: boolean): { response: Response; details: CookieDetails } | undefined {
    // One that is still being stored comes before one that merely named a cookie which Chrome did not have.
    for (const response of [...this.open].sort((a, b) => Number(a.isStored) - Number(b.isStored))) {
      const claimed = response.claim(cookie, removed);
      if (claimed) return { response, details: claimed };
    }
    return undefined;
  }

  private follow(response: Response): void {
    this.open.add(response);
    const timer = setTimeout(response.markStored, STORE_TIMEOUT_MS).unref();
    response.stored.then(() => {
      clearTimeout(timer);
      setTimeout(() => this.open.delete(response), TRAILING_MS).unref();
    });
  }

  /** A redirect that is never followed would stay for ever, so the oldest make room. */
  private remember(requestId: string, exchange: Exchange): void {
    this.redirects.set(requestId, exchange);
    for (const oldest of this.redirects.keys()) if (this.redirects.size > 256) this.redirects.delete(oldest);
  }
}
