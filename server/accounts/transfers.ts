import { bySite } from '../../shared/formats/import-into.ts';
import { hostsSignedInBy, importItems } from '../../shared/merge/owner-changes.ts';
import { KIND_LIMITS } from '../../shared/merge/save-limits.ts';
import { expiryOf, type Item, isExpired, keyOf } from '../../shared/model/item.ts';
import { NeverSync } from '../../shared/model/never-sync.ts';
import { isRecordMark } from '../../shared/model/record.ts';
import { siteOfUrl } from '../../shared/model/site.ts';
import { emptyImportReport, type ImportBatch, type ImportReport } from '../../shared/protocol/transfers.ts';
import type { Saves } from '../saves/saves.ts';
import type { Store } from '../store/store.ts';
import type { ProfileRecord } from '../store/tables/profiles.ts';
import type { SyncRooms } from '../sync/rooms.ts';
import type { Sites } from './sites.ts';

const COUNTED_AS = { cookie: 'cookies', entry: 'entries', record: 'records' } as const;
const NEVER_SYNCED = 'a profile never keeps that';
const TOO_LARGE = 'it is past a size limit';
const TOO_MANY_PASSWORDS = `a profile holds at most ${KIND_LIMITS.passwords.units} passwords, of ${KIND_LIMITS.passwords.size / 2 ** 20} MiB in all`;

/** The owner's imports and exports (H2). */
export class Transfers {
  constructor(
    private readonly store: Store,
    private readonly rooms: SyncRooms,
    private readonly sites: Sites,
    private readonly saves: Saves,
  ) {}

  /** Items are imported as ordinary changes, which running orbs get at once. Passwords are imported as a save. */
  async import(profile: ProfileRecord, { items, passwords }: ImportBatch): Promise<ImportReport> {
    const neverSync = new NeverSync(this.store.neverSyncOf(profile));
    const report = emptyImportReport();
    const importSite = async ([site, all]: [string, Item[]]) => {
      const skip = (count: number, reason: string) =>
        count > 0 && report.skipped.push({ what: `cookies and entries of ${site} (${count})`, reason });
      const allowed = all.filter((item) => site && !neverSync.excludes(item));
      skip(all.length - allowed.length, NEVER_SYNCED);
      if (allowed.length === 0) return;
      const tooLarge = new Set(
        (await this.rooms.applyOwnerChange(profile.id, site, importItems(allowed), 'imported')).tooLarge,
      );
      const kept = allowed.filter((item) => !tooLarge.has(keyOf(item)));
      skip(allowed.length - kept.length, TOO_LARGE);
      for (const item of kept) if (!isRecordMark(item)) report[COUNTED_AS[item.kind]]++;
      if (kept.length > 0) report.sites.push(site);
      report.signIns.push(...hostsSignedInBy(kept));
    };
    await Promise.all([...bySite(items)].map(importSite));

    const outcomes = passwords.length > 0 ? await this.saves.import(profile.id, passwords) : [];
    outcomes.forEach(({ verdict }, index) => {
      const site = siteOfUrl(passwords[index]?.realm ?? '') ?? 'no site';
      if (verdict === 'accepted') {
        report.passwords++;
        report.sites.push(site);
      } else
        report.skipped.push({
          what: `a password of ${site}`,
          reason: verdict === 'too_large' ? TOO_MANY_PASSWORDS : NEVER_SYNCED,
        });
    });
    return report;
  }

  /** Yields the JSON text of an `ItemList`, a few megabytes at a time. */
  async *export(profileId: string): AsyncGenerator<string> {
    let separator = '';
    yield '{"items":[';
    for await (const sites of this.sites.readAll(profileId)) {
      const items = sites
        .flatMap((site) => site.items.map(({ item }) => item))
        .filter((item) => !isExpired(expiryOf(item), Date.now()));
      if (items.length === 0) continue;
      yield separator + JSON.stringify(items).slice(1, -1);
      separator = ',';
    }
    yield ']}';
  }
}
