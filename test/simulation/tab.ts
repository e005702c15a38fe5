import { exchangeOf } from '../../agent/sync/capture/exchange.ts';
import { FakeChrome } from './fake-chrome.ts';

/** A tab in a Chrome with no agent. Each step of its requests is one of the world's moves. */
export class Tab {
  #lock = Promise.resolve();

  constructor(world, name) {
    Object.assign(this, { world, name, ownChrome: new FakeChrome() });
  }

  get chrome() {
    return this.ownChrome;
  }

  /** A Web Lock reaches only the tabs of one Chrome. */
  withLock(work) {
    this.#lock = this.#lock.then(work);
    return this.#lock;
  }

  script(edits) {
    this.chrome.act(edits, { by: 'page' });
  }

  async fetch(site, method, path, json, isNavigation = false) {
    const startedAt = this.world.now;
    const asked = { url: `https://${site.host}${path}`, method, body: json && JSON.stringify(json) };
    const { body, onAnswer } = (await this.hold(site, asked)) ?? {};
    if (!onAnswer) return { status: 0 };
    const cookies = this.cookiesFor(site);
    await this.nextMove();
    const answer = site.answer({ path, body, cookies });
    await this.nextMove();
    const requestHeaders = [['cookie', this.cookieHeader(cookies)]];
    const report = {
      ...asked,
      body: asked.body ?? '',
      initiator: `https://${site.host}`,
      isNavigation,
      startedAt,
      requestHeaders,
    };
    const exchange = exchangeOf({ ...report, status: answer.status, responseHeaders: [] }, this.world.now);
    onAnswer(answer, () =>
      this.chrome.act([...(answer.set ?? []), ...(answer.remove ?? [])], { by: 'response', exchange }),
    );
    await this.nextMove();
    return answer;
  }

  navigate(site, method, path, json) {
    return this.fetch(site, method, path, json, true);
  }

  async fillIn() {
    for (let keys = 0; keys < 5; keys++) await this.nextMove();
  }

  async hold(_site, { body }) {
    return { body, onAnswer: (_answer, storeCookies) => storeCookies() };
  }

  cookiesFor({ host }) {
    const sent = [...this.chrome.items.values()].filter(({ domain }) => domain === host);
    return Object.fromEntries(sent.map(({ name, value }) => [name, value]));
  }

  cookieHeader(cookies) {
    return Object.entries(cookies)
      .map((pair) => pair.join('='))
      .join('; ');
  }

  nextMove() {
    return new Promise((resume) => this.world.pageSteps.push({ resume, orb: this.orb }));
  }
}

/** A tab in an orb. It tells the agent what the scripts in a real Chrome would. */
export class OrbTab extends Tab {
  constructor(world, orb) {
    super(world, orb.name);
    this.orb = orb;
  }

  get chrome() {
    return this.orb.chrome;
  }

  #report(hear) {
    this.chrome.events.push({ hear });
  }

  #enter(stage, { host }) {
    const page = stage && { stage, hosts: [host], since: this.since };
    this.#report((replica) => replica.setLoginPage(this.name, page));
  }

  async navigate(site, method, path, json, shows) {
    const since = this.world.now;
    if (shows === 'form') this.since = since;
    this.#enter(shows === 'form' ? 'loading' : 'submitted', site);
    const answer = await super.navigate(site, method, path, json);
    const evidence = shows === 'form' ? 'form' : answer.status < 400 && 'login';
    if (evidence) this.#report((replica) => replica.observePage(evidence, [site.host], since));
    this.#enter(shows === 'form' ? 'asking' : undefined, site);
    return answer;
  }

  async fillIn(site) {
    await super.fillIn();
    this.#enter('filling', site);
    // Typing takes longer than the agent needs for what is under way in its Chrome.
    do await super.fillIn();
    while (this.chrome.events.length + this.chrome.chromeWrites.length > 0);
  }

  async hold(site, asked) {
    if (!/token|refresh/.test(asked.url)) return super.hold(site, asked);
    const id = `request-${this.world.nextNumber()}`;
    const request = { ...asked, id, headers: { Cookie: this.cookieHeader(this.cookiesFor(site)) }, pageUrl: asked.url };
    const verdict = await new Promise((release) => {
      this.orb.heldRequests.set(id, release);
      this.#report(({ renewals }) => renewals.hold(request) && renewals.markCaptured(id));
    });
    if (verdict.do === 'fail') return undefined;
    const onAnswer = ({ status, json }, storeCookies) => {
      this.#report(({ renewals }) =>
        renewals.answered(id, { status, headers: [], body: json && JSON.stringify(json) }),
      );
      storeCookies();
      this.#report(({ renewals }) => renewals.markCookiesSeen(id));
    };
    return { body: verdict.changed?.body ?? asked.body, onAnswer };
  }
}
