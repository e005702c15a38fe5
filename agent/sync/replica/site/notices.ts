/** How long `status` shows something that has happened. */
const SHOWN_MS = 60 * 60_000;

const SENTENCES = {
  'lost-login': (sites: string) =>
    `A login to ${sites} lost to another orb's login or sign-out; check which account is signed in.`,
  uncoordinated: (sites: string) =>
    `A renewal of ${sites} went out uncoordinated, since the server or another orb did not answer; check that it is still signed in.`,
  'no-successor': (sites: string) =>
    `A renewal of ${sites} was stopped, since its token had been used and no successor was found; reload the page.`,
  busy: (sites: string) =>
    `A renewal of ${sites} was stopped, since another one with the same token had no answer yet; reload the page.`,
  'read-only': (sites: string) =>
    `A renewal of ${sites} was stopped, since it would use up the profile's token and this thread is read-only; use --renew instead of --read-only.`,
};

export type NoticeKind = keyof typeof SENTENCES;

/** What has happened to this orb's sign-ins that its user should know of. */
export class Notices {
  private readonly byKind = new Map<NoticeKind, Map<string, number>>();

  add(kind: NoticeKind, site: string, now: number): void {
    // A job reports at its end why its requests failed, however long it ran.
    const until = kind === 'read-only' ? Number.POSITIVE_INFINITY : now + SHOWN_MS;
    this.byKind.set(kind, (this.byKind.get(kind) ?? new Map()).set(site, until));
  }

  remove(kind: NoticeKind, site?: string): void {
    site ? this.byKind.get(kind)?.delete(site) : this.byKind.delete(kind);
  }

  sentences(now: number): string[] {
    return [...this.byKind].flatMap(([kind, sites]) => {
      const names = [...sites].flatMap(([site, until]) => (until > now ? site : []));
      return names.length > 0 ? SENTENCES[kind](names.join(', ')) : [];
    });
  }
}
