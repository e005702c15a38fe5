import { type Provenance, provenanceOf } from '../../../shared/model/change.ts';
import { isCredential } from '../../../shared/model/credential.ts';
import { type Item, isIdentical } from '../../../shared/model/item.ts';
import type { StoredItem } from '../../../shared/model/site-state.ts';
import type { Write } from './burst.ts';

/** A value from the server, on its way into Chrome. */
export interface Intent {
  item: Item | null;
  provenance?: Provenance;
  epoch: number;
  overtaken?: true;
  /** It is not the server's value but the record's, which Chrome has evicted or an earlier write has displaced. */
  putsBack?: true;
}

/** Everything known about one key. */
export interface Slot {
  /** The mirror of the server. */
  server: StoredItem | null;
  /** The record of Chrome. It keeps what Chrome evicted, refused or shortened, so that nothing is written in a loop. */
  chrome: Item | null;
  /** How the credential in `chrome` came about. */
  provenance?: Provenance;
  /** A write by the agent whose event has not come yet. It is overtaken once the site has written there too. */
  intent?: Intent;
  /** Chrome does not really hold `chrome`. */
  missing?: true;
  /** `chrome` stays in this orb until the server's value changes: the orb is read-only or was cleared, or the item is too large. */
  kept?: true | 'cleared';
}

/** What a change to this key is based on. */
export function baseOf(slot: Slot): Item | null {
  return slot.kept ? (slot.server?.item ?? null) : slot.chrome;
}

export function baseProvenanceOf(slot: Slot): Provenance {
  return provenanceOf((slot.kept ? slot.server : slot.provenance) ?? {});
}

export function holdsCredential(slot: Slot): boolean {
  return isCredential(slot.chrome) || isCredential(slot.server?.item);
}

/** An overtaken write no longer shows what it was meant to replace. */
export function mayWriteCredential(slot: Slot): boolean {
  return holdsCredential(slot) || isCredential(slot.intent?.item) || !!slot.intent?.overtaken;
}

const EMPTY: Readonly<Slot> = { server: null, chrome: null };

/** One site's slots, indexed so that no step has to visit them all. */
export class Slots {
  readonly all = new Map<string, Slot>();
  /** Keys where Chrome differs from the server, and is not being written. */
  readonly differing = new Set<string>();
  readonly writing = new Set<string>();
  readonly credentials = new Set<string>();
  readonly records = new Set<string>();
  /** Keys altered since they were last stored. */
  readonly dirty = new Set<string>();

  get(key: string): Readonly<Slot> {
    return this.all.get(key) ?? EMPTY;
  }

  update(key: string, fields: Partial<Slot>): void {
    const slot = { ...this.get(key), ...fields };
    const agrees = isIdentical(slot.chrome, slot.server?.item);
    if (agrees) Object.assign(slot, { chrome: slot.server?.item ?? null, kept: undefined });
    if (agrees && fields.server !== undefined && !fields.provenance) slot.provenance = provenanceOf(slot.server ?? {});
    if (!slot.chrome || Object.keys(slot.provenance ?? {}).length === 0) slot.provenance = undefined;
    slot.server || slot.chrome || slot.intent ? this.all.set(key, slot) : this.all.delete(key);
    slot.intent || agrees || slot.kept ? this.differing.delete(key) : this.differing.add(key);
    slot.intent ? this.writing.add(key) : this.writing.delete(key);
    holdsCredential(slot) ? this.credentials.add(key) : this.credentials.delete(key);
    (slot.chrome ?? slot.server?.item)?.kind === 'record' ? this.records.add(key) : this.records.delete(key);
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
