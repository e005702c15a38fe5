import { type Provenance, provenanceOf } from '../../../../shared/model/change.ts';
import { isCredential } from '../../../../shared/model/credential.ts';
import { type Item, isIdentical } from '../../../../shared/model/item.ts';
import type { StoredItem } from '../../../../shared/model/site-state.ts';
import type { Write } from '../evidence/burst.ts';

/** Something for the agent to write into Chrome. With `remove`, `item` only says where. */
export interface ChromeWrite {
  key: string;
  item: Item;
  remove: boolean;
}

/** A write into Chrome whose event has not arrived yet. */
export interface PendingWrite {
  item: Item | null;
  provenance?: Provenance;
  epoch: number;
  overtaken?: true;
  /** It restores Chrome's own earlier value, which was evicted or overwritten, instead of writing the server's. */
  putsBack?: true;
}

/** Everything known about one key. */
export interface KeyState {
  /** The server's value, as last received. */
  server: StoredItem | null;
  /** Chrome's value, as last observed. An evicted or refused value stays here, so that it is not written in a loop. */
  chrome: Item | null;
  /** How the credential in `chrome` came about. */
  provenance?: Provenance;
  /** It is `overtaken` once the site has written to the same key. */
  intent?: PendingWrite;
  /** `chrome` was evicted, refused, or taken out of storage by a page that still uses it. */
  missing?: true;
  /**
   * `chrome` is not synced until the server's value changes: the orb is read-only or was cleared, or the item is too
   * large.
   */
  localOnly?: true | 'cleared';
}

/** What a change to this key is based on. */
export function baseOf(keyState: KeyState): Item | null {
  return keyState.localOnly ? (keyState.server?.item ?? null) : keyState.chrome;
}

export function baseProvenanceOf(keyState: KeyState): Provenance {
  return provenanceOf((keyState.localOnly ? keyState.server : keyState.provenance) ?? {});
}

export function holdsCredential(keyState: KeyState): boolean {
  return isCredential(keyState.chrome) || isCredential(keyState.server?.item);
}

/** For an overtaken write the earlier value is unknown, so it may have been a credential. */
export function mayWriteCredential(keyState: KeyState): boolean {
  return holdsCredential(keyState) || isCredential(keyState.intent?.item) || !!keyState.intent?.overtaken;
}

const EMPTY: Readonly<KeyState> = { server: null, chrome: null };

/** One site's keys, indexed so that no step has to visit them all. */
export class KeyStates {
  readonly all = new Map<string, KeyState>();
  /** Keys where Chrome differs from the server, and is not being written. */
  readonly differing = new Set<string>();
  readonly writing = new Set<string>();
  readonly credentials = new Set<string>();
  readonly records = new Set<string>();
  /** Keys altered since they were last stored. */
  readonly dirty = new Set<string>();

  get(key: string): Readonly<KeyState> {
    return this.all.get(key) ?? EMPTY;
  }

  update(key: string, fields: Partial<KeyState>): void {
    const keyState = { ...this.get(key), ...fields };
    const agrees = isIdentical(keyState.chrome, keyState.server?.item);
    if (agrees) Object.assign(keyState, { chrome: keyState.server?.item ?? null, localOnly: undefined });
    if (agrees && fields.server !== undefined && !fields.provenance)
      keyState.provenance = provenanceOf(keyState.server ?? {});
    if (!keyState.chrome || Object.keys(keyState.provenance ?? {}).length === 0) keyState.provenance = undefined;
    keyState.server || keyState.chrome || keyState.intent ? this.all.set(key, keyState) : this.all.delete(key);
    keyState.intent || agrees || keyState.localOnly ? this.differing.delete(key) : this.differing.add(key);
    keyState.intent ? this.writing.add(key) : this.writing.delete(key);
    holdsCredential(keyState) ? this.credentials.add(key) : this.credentials.delete(key);
    (keyState.chrome ?? keyState.server?.item)?.kind === 'record' ? this.records.add(key) : this.records.delete(key);
    this.dirty.add(key);
  }

  isEcho({ key, item, bySite }: Write): boolean {
    const { intent } = this.get(key);
    return !bySite && !!intent && intent.item?.value === item?.value;
  }

  heldCredentials(): Map<string, Item> {
    const held = new Map<string, Item>();
    for (const key of this.credentials) {
      const item = baseOf(this.get(key));
      if (item && isCredential(item)) held.set(key, item);
    }
    return held;
  }
}

/** What Chrome held just before a burst of writes. */
export interface BaseState {
  /** Every credential. */
  held: Map<string, Item>;
  provenance: ReadonlyMap<string, Provenance>;
  /** Those of them that Chrome has lost, as by eviction. */
  missing: ReadonlySet<string>;
  epoch: number;
}
