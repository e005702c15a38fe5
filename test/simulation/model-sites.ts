import { cookie, entry, session } from './fake-chrome.ts';

// Sites reduced to how they sign people in: `answer` is the server, and the other methods are its pages. A page acts
// through a tab, which is in the one Chrome of the reference run or in an orb.

class ModelSite {
  revocations = 0;
  #count = 0;
  /** By token: `{ user, isLive }`, which all the tokens of one login share. */
  sessions = new Map();
  spent = new Set();

  constructor(host) {
    this.host = host;
  }

  fresh(kind) {
    return `${kind}-${this.host.split('.')[0]}-${++this.#count}-0123456789`;
  }

  issue(kind, login) {
    const token = this.fresh(kind);
    this.sessions.set(token, login);
    return token;
  }

  /** A token that is shown twice ends its session. */
  spend(token) {
    const login = this.sessions.get(token);
    if (login?.isLive && this.spent.has(token)) {
      login.isLive = false;
      this.revocations++;
    }
    this.spent.add(token);
    return login?.isLive && login;
  }

  userOf(token) {
    const login = this.sessions.get(token);
    return login?.isLive ? login.user : '';
  }

  endSession(token) {
    Object.assign(this.sessions.get(token) ?? {}, { isLive: false });
  }

  cookie(name, value) {
    return session(name, value, { domain: this.host });
  }
}

/**
 * Keeps a single-use refresh token in local storage. Its page `stores` each answer, `discards` one if storage has
 * changed meanwhile, or `remembers` the token that it last got and sends that.
 */
export class TokenSite extends ModelSite {
  memory = new Map();

  constructor(host, style) {
    super(host);
    Object.assign(this, { style, name: `${host}-session` });
  }

  answer({ path, body }) {
    const { user, refresh_token } = JSON.parse(body);
    if (path === '/logout') return this.endSession(refresh_token) ?? { status: 204 };
    const login = path === '/login' ? { user, isLive: true } : this.spend(refresh_token);
    if (!login) return { status: 400 };
    return {
      status: 200,
      json: { access_token: this.issue('access', login), refresh_token: this.issue('refresh', login) },
    };
  }

  stored(tab) {
    return JSON.parse(tab.chrome.get(this.name)?.value ?? '{}');
  }

  store(tab, tokens) {
    this.memory.set(tab.name, tokens.refresh_token);
    tab.script([{ ...entry(this.name, JSON.stringify(tokens)), storageKey: `https://${this.host}/` }]);
  }

  async login(tab, user) {
    this.memory.clear();
    this.store(tab, (await tab.fetch(this, 'POST', '/login', { user, password: 'x' })).json);
  }

  /** In one Chrome the tabs take turns under a Web Lock, and share what they remember through a channel. */
  use(tab) {
    return tab.withLock(async () => {
      const { refresh_token: stored } = this.stored(tab);
      const refresh_token = (this.style === 'remembers' && this.memory.get(tab.name)) || stored;
      if (!stored) return;
      const { json } = await tab.fetch(this, 'POST', '/oauth/token', { refresh_token });
      if (json && (this.style !== 'discards' || this.stored(tab).refresh_token === stored)) this.store(tab, json);
    });
  }

  logout(tab) {
    return tab.withLock(async () => {
      await tab.fetch(this, 'POST', '/logout', this.stored(tab));
      tab.script([this.name]);
    });
  }

  /** What the next renewal would be answered with. Undefined for a dead token that is still there. */
  who(tab) {
    const { refresh_token } = this.stored(tab);
    return refresh_token ? (!this.spent.has(refresh_token) && this.userOf(refresh_token)) || undefined : '';
  }
}

/** Keeps a single-use refresh token in an HttpOnly cookie. */
export class RefreshCookieSite extends ModelSite {
  name = 'refresh_token';

  answer({ path, body, cookies }) {
    if (path === '/logout') return this.endSession(cookies[this.name]) ?? { status: 204, remove: [this.name] };
    const login = path === '/login' ? { user: JSON.parse(body).user, isLive: true } : this.spend(cookies[this.name]);
    return login ? { status: 200, set: [this.cookie(this.name, this.issue('refresh', login))] } : { status: 401 };
  }

  login(tab, user) {
    return tab.fetch(this, 'POST', '/login', { user, password: 'x' });
  }

  use(tab) {
    return tab.withLock(() => tab.chrome.get(this.name) && tab.fetch(this, 'POST', '/auth/refresh'));
  }

  logout(tab) {
    return tab.withLock(() => tab.fetch(this, 'POST', '/logout'));
  }

  who(tab) {
    const token = tab.chrome.get(this.name)?.value;
    return token ? (!this.spent.has(token) && this.userOf(token)) || undefined : '';
  }
}

/**
 * Writes its session cookie anew in every response, as Rails does. The login form works only with the session in which
 * it was fetched, and is sent to an address and with a field that say nothing.
 */
export class RewritingSite extends ModelSite {
  name = '_app_session';

  answer({ path, body, cookies }) {
    let state = this.sessions.get(cookies[this.name]) ?? { user: '', isLive: true };
    if (path === '/enter' && !body) state = { ...state, csrf: this.fresh('csrf') };
    if (path === '/enter' && body) {
      const { u, csrf } = JSON.parse(body);
      if (csrf !== state.csrf) return { status: 422 };
      state = { user: u, isLive: true };
    }
    if (path === '/logout') state = { user: '', isLive: true };
    const set = [
      this.cookie(this.name, this.issue('session', state)),
      cookie('seen', this.fresh('seen'), { domain: this.host }),
    ];
    return { status: 200, json: { csrf: state.csrf }, set };
  }

  async login(tab, user) {
    const { json } = await tab.withLock(() => tab.navigate(this, 'GET', '/enter', undefined, 'form'));
    await tab.fillIn(this);
    await tab.withLock(() => tab.navigate(this, 'POST', '/enter', { u: user, p: 'x', csrf: json.csrf }, 'no-form'));
  }

  /** In one Chrome a poll in flight can undo a login. The reference has the luck that none is. */
  use(tab) {
    return tab.withLock(() => tab.fetch(this, 'GET', '/poll'));
  }

  logout(tab) {
    return tab.withLock(() => tab.fetch(this, 'POST', '/logout'));
  }

  who(tab) {
    return this.userOf(tab.chrome.get(this.name)?.value);
  }
}
