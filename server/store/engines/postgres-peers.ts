import pg from 'pg';
import { Batcher } from '../../util/batcher.ts';
import { endOfTurn } from '../../util/event-loop.ts';
import { slices } from '../../util/slices.ts';
import type { PeerListener, Peers } from './engine.ts';

export const NODE_NAME_PREFIX = 'amp-profile node ';
/** An advisory lock. Serving nodes hold it shared, and `restore` and `rotate-key` take it exclusively. */
export const SERVERS_LOCK = 0x616d7002;

const CHANNEL = 'amp_profile';
/** The payload of a NOTIFY must be under 8,000 bytes. */
const PIECE_LENGTH = 7800;
const MAX_UNSENT_LENGTH = 32 * 2 ** 20;
/** Short enough that a change whose notification was lost still arrives within three seconds (L1). */
const POLL_MS = 1500;
const QUERY_TIMEOUT_MS = 10_000;

/** This node's LISTEN/NOTIFY connection. Its entry in `pg_stat_activity` also shows that the node is alive. */
export class PostgresPeers implements Peers {
  private client?: pg.Client;
  private readonly outbox = new Batcher(endOfTurn, (texts: string[]) => this.notify(texts));
  private unsent = 0;
  private serial = 0;
  private timer?: NodeJS.Timeout;
  private polling?: Promise<void>;

  constructor(
    private readonly settings: pg.ClientConfig,
    private readonly node: string,
    private readonly listener: PeerListener,
  ) {}

  async start(): Promise<this> {
    await this.connect();
    this.timer = setInterval(() => {
      this.polling ??= this.poll().finally(() => {
        this.polling = undefined;
      });
    }, POLL_MS);
    return this;
  }

  send(text: string): void {
    if (!this.client || this.unsent > MAX_UNSENT_LENGTH) return;
    this.unsent += text.length;
    void this.outbox.add(text);
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    await Promise.all([this.polling, this.outbox.idle()]);
    await this.client?.end();
  }

  private async connect(): Promise<void> {
    const client = new pg.Client({ ...this.settings, query_timeout: QUERY_TIMEOUT_MS });
    // All pieces of a message are sent in one transaction, so they never interleave with another message.
    let pieces = '';
    client.on('error', () => this.drop(client));
    client.on('notification', ({ payload = '' }) => {
      const [from, , place, piece] = payload.split(' ');
      if (from === this.node) return;
      pieces += piece;
      if (place !== 'last') return;
      this.listener.onMessage(pieces);
      pieces = '';
    });
    try {
      await client.connect();
      const { rows } = await client.query('select pg_try_advisory_lock_shared($1) as free', [SERVERS_LOCK]);
      if (!rows[0].free)
        throw new Error('A restore or a key rotation is running on this database; start when it is done.');
      await client.query(
        `set synchronous_commit = off; set application_name = '${NODE_NAME_PREFIX}${this.node}'; listen ${CHANNEL}`,
      );
      this.client = client;
    } catch (error) {
      this.drop(client);
      throw error;
    }
  }

  private drop(client: pg.Client | undefined): void {
    if (this.client === client) this.client = undefined;
    client?.end().catch(() => {});
  }

  private async poll(): Promise<void> {
    try {
      if (this.client) await this.client.query('select 1');
      else await this.connect().then(() => this.listener.onRejoined());
      this.listener.onPossibleGap();
    } catch {
      this.drop(this.client);
    }
  }

  private async notify(texts: string[]): Promise<() => void> {
    const payloads = texts.flatMap((text) => {
      this.unsent -= text.length;
      // PostgreSQL merges identical notifications, so each has a serial number.
      const pieces = [...slices(text, PIECE_LENGTH)];
      return pieces.map(
        (piece, index) => `${this.node} ${this.serial++} ${index === pieces.length - 1 ? 'last' : 'more'} ${piece}`,
      );
    });
    const { client } = this;
    const query = 'select pg_notify($1, payload) from unnest($2::text[]) as payload';
    await client?.query(query, [CHANNEL, payloads]).catch(() => this.drop(client));
    return () => {};
  }
}
