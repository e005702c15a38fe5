import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { expect } from 'vitest';
import { until } from './orb.ts';

/** How long a link stays cut. With the agent's back-off, it is up again within 3.1 seconds of the cut. */
const CUT_MS = 1000;

/** One site's app, open and signed in as `user` in several orbs, and what may befall them while it renews. */
export class OpenApp {
  pages = new Map();

  constructor(fleet, site, user) {
    Object.assign(this, { fleet, site, user });
  }

  get orbs() {
    return [...this.pages.keys()];
  }

  others(orb) {
    return this.orbs.filter((other) => other !== orb);
  }

  /** Logs in in the first orb. The others open the app together, once they have the sign-in. */
  async signIn(orbs) {
    for (const orb of orbs) this.pages.set(orb, await orb.open('about:blank'));
    const [first, ...others] = orbs;
    await this.site.login(this.pages.get(first), this.user);
    await this.settle([first]);
    await Promise.all(others.map((orb) => orb.inStep()));
    await Promise.all(orbs.map((orb) => this.site.open(this.pages.get(orb))));
    await this.settle();
  }

  /** Waits until these orbs hold just what the server does. */
  async settle(orbs = this.orbs) {
    const { host } = this.site;
    await Promise.all(orbs.map((orb) => orb.inStep()));
    await until(async () => {
      const held = orbs.map((orb) => orb.holds(this.pages.get(orb), host));
      const [stored, ...copies] = await Promise.all([this.fleet.values(host), ...held]);
      this.expectNoRevocation();
      return copies.every((copy) => isDeepStrictEqual(copy, stored));
    }, 'the orbs to hold what the server does');
  }

  expectNoRevocation() {
    expect(this.site.stats.revocations, 'revocations').toBe(0);
  }

  /** Fires in all these orbs at once. A revocation is reported ahead of the errors that it causes. */
  async renew(orbs = this.orbs) {
    const outcomes = await Promise.allSettled(orbs.map((orb) => this.site.renew(this.pages.get(orb))));
    this.expectNoRevocation();
    expect(
      outcomes.flatMap(({ reason }) => reason?.message ?? []),
      'failed renewals',
    ).toEqual([]);
  }

  async expectSignedIn() {
    const users = await Promise.all([...this.pages.values()].map((page) => this.site.who(page)));
    this.expectNoRevocation();
    expect(users, 'who is signed in').toEqual(users.map(() => this.user));
  }

  /** The others renew twice while it sleeps, and its own renewal is the first thing that its Chrome does on waking. */
  async pause(orb) {
    // An orb that slept with the only copy of a new token would end the session, as a frozen tab does.
    await this.settle();
    const processes = [-orb.chromePid, orb.agent.pid];
    let onWaking;
    try {
      for (const pid of processes) process.kill(pid, 'SIGSTOP');
      orb.line.deaden();
      await this.renew(this.others(orb));
      await this.renew(this.others(orb));
      onWaking = this.renew([orb]);
    } finally {
      for (const pid of processes) process.kill(pid, 'SIGCONT');
    }
    await onWaking;
  }

  /** Runs `meanwhile` from the moment of the cut. The link is mended on time even if that waits for it. */
  async #cut(orb, meanwhile) {
    orb.line.cut();
    const mended = sleep(CUT_MS).then(orb.line.mend);
    await meanwhile().finally(() => mended);
  }

  /** It misses a renewal, and asks for its own as soon as its link is mended, before it has reconnected. */
  async cutBetweenRenewals(orb) {
    await this.settle();
    await this.#cut(orb, () => this.renew(this.others(orb)));
    await this.renew();
  }

  /** It asks for a renewal, with all the others, while its link is down. */
  async cutBeforeAsking(orb) {
    await this.settle();
    await this.#cut(orb, () => this.renew());
  }

  /** The site has spent its token, and it cannot hand in the new one when the others ask. */
  async cutBeforeAnswer(orb) {
    await this.settle();
    const { stats } = this.site;
    const before = stats.renewals;
    const cutOnceSpent = async () => {
      await until(() => stats.renewals > before || stats.revocations > 0, 'the renewal to reach the site');
      await this.#cut(orb, () => this.renew(this.others(orb)));
    };
    await Promise.all([this.renew([orb]), cutOnceSpent()]);
  }

  /** A new orb starts while the others go on renewing, renews with them, and leaves. */
  async join() {
    const orb = await this.fleet.newOrb();
    let isOpen = false;
    const arrive = async () => {
      const page = await (await orb.start()).open('about:blank');
      await this.site.open(page);
      return page;
    };
    const keepRenewing = async () => {
      while (!isOpen) await this.renew();
    };
    const arrival = arrive().finally(() => {
      isOpen = true;
    });
    // Even after a failure the start must end first, or its Chrome would outlive the test.
    const [page] = await Promise.all([arrival, keepRenewing()]).finally(() => arrival);
    this.pages.set(orb, page);
    await this.renew();
    await this.settle();
    await this.expectSignedIn();
    await this.settle();
    this.pages.delete(orb);
    await orb.close();
  }

  /** An orb that has ended has taken its page along. */
  async close() {
    await Promise.allSettled([...this.pages.values()].map((page) => page.close()));
  }
}
