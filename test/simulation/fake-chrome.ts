import { keyOf } from '../../shared/model/item.ts';
import { recordMark } from '../../shared/model/record.ts';

export const cookie = (name, value, more = {}) => ({
  kind: 'cookie',
  name,
  value,
  domain: 'app.test',
  path: '/',
  httpOnly: false,
  secure: false,
  ...more,
});
export const session = (name, value, more = {}) => cookie(name, value, { httpOnly: true, ...more });
export const entry = (name, value) => ({ kind: 'entry', storageKey: 'https://app.test/', name, value });
export const record = (name, value) => ({
  ...recordMark('https://app.test/'),
  database: 'auth',
  store: 'users',
  name,
  value,
});
export const SITE = 'app.test';

/** A Chrome reduced to what sync sees: items, events in order, and the agent's writes still to be carried out. */
export class FakeChrome {
  items = new Map();
  events = [];
  chromeWrites = [];

  constructor(items = []) {
    for (const item of items) this.items.set(keyOf(item), item);
  }

  get(name) {
    return [...this.items.values()].find((item) => item.name === name);
  }

  get values() {
    return Object.fromEntries([...this.items.values()].map(({ name, value }) => [name, value]).sort());
  }

  /** A request that leaves now, with the cookies that Chrome holds now. */
  request(now, more = {}) {
    const cookies = new Set(
      [...this.items.values()].filter(({ kind }) => kind === 'cookie').map(({ name, value }) => `${name}=${value}`),
    );
    const base = { logout: false, refused: false, login: 'no', ...more };
    return {
      startedAt: now,
      answeredAt: now,
      address: 'POST app.test/page',
      hosts: [SITE],
      succeeded: !base.refused,
      cookies,
      words: new Set(),
      afterLogout: base.logout,
      mayIssueToken: !base.logout && !base.refused,
      ...base,
    };
  }

  /** A site's doing: items to set, and names to remove. Removing what is absent fires no event. */
  act(edits, cause, more = {}) {
    const writes = edits.flatMap((edit) => {
      const item = typeof edit === 'string' ? this.get(edit) : edit;
      return item ? this.store(keyOf(item), typeof edit === 'string' ? null : item) : [];
    });
    const bySite = cause.by === 'response';
    this.events.push({ writes: writes.map((write) => ({ ...write, bySite })), cause, ...more });
  }

  lapse(name) {
    const key = keyOf(this.get(name));
    this.items.delete(key);
    this.events.push({ writes: [{ key, item: null, isDropped: true }], cause: { by: 'page' } });
  }

  /** Carries out the agent's next write. */
  obey() {
    const chromeWrite = this.chromeWrites.shift();
    const writes = this.store(chromeWrite.key, chromeWrite.remove ? null : chromeWrite.item);
    this.events.push({ writes, cause: { by: 'page' }, chromeWrite });
  }

  store(key, item) {
    if (!item && !this.items.has(key)) return [];
    item ? this.items.set(key, item) : this.items.delete(key);
    return [{ key, item }];
  }
}
