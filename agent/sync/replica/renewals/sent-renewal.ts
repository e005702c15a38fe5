import { isCredential } from '../../../../shared/model/credential.ts';
import type { Item } from '../../../../shared/model/item.ts';
import type { LeaseOutcome } from '../../../../shared/model/lease.ts';
import type { RenewalRoute } from '../../../../shared/model/renewal-routes.ts';
import { isInScope } from '../../../../shared/model/scope.ts';
import type { Answer } from '../../../chrome/held-request.ts';
import type { Cause, Edit, RecentRenewal } from '../evidence/burst.ts';
import { REACTION_MS } from '../evidence/credential-history.ts';
import { replaceToken } from '../evidence/request.ts';
import { fieldsOf, isRefreshName, isTokenField, replacedTokens, tokensOf } from '../evidence/tokens.ts';
import { credentialOf, type RenewalPlan } from './plan.ts';

/** How long a page has to store the tokens that it was given; longer if the agent cannot store them in its place. */
const [STORE_MS, LONG_STORE_MS] = [500, 3000];
/** How long after the answer a write to the renewed credential still belongs to the renewal. */
const BELONGS_MS = 10_000;
/** A request that takes longer is given up for lost. */
const ANSWER_MS = 30_000;

/** A renewal that has gone out: what the site answered, and whether the page has stored the result. */
export class SentRenewal implements RecentRenewal {
  private answer?: { at: number; status?: number; tokens: string[]; successor?: string; isRead: boolean };
  private hasCookies = false;
  private isStored = false;
  private isPageGone = false;

  constructor(
    readonly plan: RenewalPlan,
    readonly sentAt: number,
    /** Undefined if it went out with no lease. */
    readonly leaseId?: string,
  ) {}

  /** With no answer, the request failed on its way. */
  receive(answer: Answer | undefined, now: number): void {
    const fields = [
      ...fieldsOf('token', answer?.body ?? ''),
      ...(answer?.headers ?? []).flatMap(([name, value]) =>
        /token|authorization/i.test(name) ? fieldsOf(name, value) : [],
      ),
    ].filter(isTokenField);
    const next = fields.find(({ name }) => isRefreshName(name))?.value;
    const successor = this.plan.kind === 'refresh' && next !== this.plan.current ? next : undefined;
    const tokens = fields.map(({ value }) => value);
    this.answer ??= { at: now, status: answer?.status, tokens, successor, isRead: answer?.body !== undefined };
  }

  /** The replica has been told of every cookie that the answer set. */
  markCookiesSeen(): void {
    this.hasCookies = true;
  }

  markPageGone(): void {
    this.hasCookies = true;
    this.isPageGone = true;
  }

  get answeredAt(): number | undefined {
    return this.answer?.at;
  }

  /** Whether the site has answered, and nothing shows that it replaced the token. */
  get seemsKept(): boolean {
    const { answer, plan } = this;
    if (answer?.status === undefined || answer.successor || this.isStored) return false;
    return plan.kind !== 'cookie' || (this.hasCookies && credentialOf(plan)?.value === plan.current);
  }

  explains(edits: readonly Edit[], cause: Cause, now: number): boolean {
    const written = edits.filter(({ item }) => isCredential(item));
    if (written.length === 0) return false;
    if (cause.by === 'response') return cause.exchange.address === this.plan.address && !this.hasCookies;
    if (cause.by !== 'page' && cause.by !== 'tool') return false;
    if (!this.answer || !this.succeeded || now - this.answer.at > BELONGS_MS) return false;
    const { successor, at } = this.answer;
    if (written.some(({ item }) => tokensOf(item).some(({ value }) => value === successor))) return true;
    if (written.some((edit) => this.replacesToken(edit))) return true;
    // The access token often has a key of its own, and is stored a moment before or after.
    const isBeside = ({ key }: Edit) => isInScope(this.plan.hosts, key) && (key !== this.plan.key || !this.isStored);
    return now - at <= REACTION_MS && written.every(isBeside);
  }

  gave(edit: Edit, cause: Cause): boolean {
    const { key, old, item } = edit;
    // A renewal of a local-only sign-in stays local, unless the request certainly carried the profile's token.
    const isProfiles = (this.plan.kind === 'refresh' && this.plan.key !== '') || this.replacesToken(edit);
    if (this.plan.ownKeys.includes(key) && !isProfiles) return false;
    if (cause.by === 'response' || key === this.plan.key) return isCredential(item ?? old);
    const isUnreadable = this.plan.key === '' && isCredential(old);
    return (
      isCredential(item) && (isUnreadable || tokensOf(item).some(({ value }) => this.answer?.tokens.includes(value)))
    );
  }

  markStored(edits: readonly Edit[]): RenewalRoute[] {
    const { address, key, kind } = this.plan;
    const isReplaced = key ? edits.some((edit) => this.replacesToken(edit)) : !!this.answer?.successor;
    this.isStored ||= isReplaced;
    return isReplaced && kind === 'refresh' ? [{ address, key, singleUse: true }] : [];
  }

  /** Undefined while other orbs must still wait. */
  outcome(now: number): LeaseOutcome | undefined {
    const { answer, plan } = this;
    if (!answer) return now - this.sentAt > ANSWER_MS ? 'unknown' : undefined;
    if (answer.status === undefined) return 'unknown';
    // A cookie needs no record of its use, since Chrome always sends the current one.
    if (plan.kind === 'cookie') return this.hasCookies ? 'kept' : undefined;
    if (this.isStored) return 'spent';
    if (!this.succeeded) return 'kept';
    const mayRotate = answer.successor ? !this.canStoreSuccessor : plan.isSingleUse;
    const patience = mayRotate ? LONG_STORE_MS : answer.tokens.length > 0 || !answer.isRead ? STORE_MS : 0;
    if (!this.hasCookies || (now - answer.at < patience && !this.isPageGone)) return undefined;
    return answer.successor ? 'spent' : 'kept';
  }

  isOver(now: number): boolean {
    return this.answer ? now - this.answer.at > BELONGS_MS : now - this.sentAt > ANSWER_MS;
  }

  /**
   * The credential with the new token in it, if the page has not stored that: it has closed, keeps the token in memory,
   * or dropped the answer because another orb's tokens had reached its storage meanwhile.
   */
  unstoredSuccessor(): Item | undefined {
    const { plan, answer } = this;
    const item = credentialOf(plan);
    if (!item || !plan.current || !answer?.successor || this.isStored || !this.canStoreSuccessor) return undefined;
    const value = replaceToken(item.value, plan.current, answer.successor);
    return value === item.value ? undefined : { ...item, value };
  }

  private get succeeded(): boolean {
    return (this.answer?.status ?? 500) < 400;
  }

  /** Only where the site is known to retire the old token. Elsewhere an answer's token may be for something else. */
  private get canStoreSuccessor(): boolean {
    return this.plan.key !== '' && this.plan.isSingleUse;
  }

  private replacesToken({ key, old, item }: Edit): boolean {
    return key === this.plan.key && replacedTokens(old, item).some(({ value }) => value === this.plan.current);
  }
}
