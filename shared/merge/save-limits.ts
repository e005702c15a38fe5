import type { UnitContent } from '../protocol/saves.ts';

/** Limits by kind on the saved units that the server and an orb hold in memory: their number, and their characters. */
export const KIND_LIMITS = {
  passwords: { units: 50_000, size: 32 * 2 ** 20 },
  bookmarks: { units: 100_000, size: 32 * 2 ** 20 },
  /** Sites' file lists and permissions. */
  manifests: { units: 40_000, size: 64 * 2 ** 20 },
};

export type KindTotals = typeof KIND_LIMITS;

const KINDS = { password: 'passwords', bookmark: 'bookmarks', data: 'manifests', permissions: 'manifests' } as const;

export const noKindTotals = (): KindTotals => ({
  passwords: { units: 0, size: 0 },
  bookmarks: { units: 0, size: 0 },
  manifests: { units: 0, size: 0 },
});

export function totalsAfterReplacing(
  totals: KindTotals,
  old: UnitContent | null | undefined,
  next: UnitContent | null,
): KindTotals {
  const content = next ?? old;
  if (!content) return totals;
  const kind = KINDS[content.kind];
  const sizeOf = (each: UnitContent | null | undefined) => (each ? JSON.stringify(each).length : 0);
  const { units, size } = totals[kind];
  return {
    ...totals,
    [kind]: { units: units + Number(!!next) - Number(!!old), size: size + sizeOf(next) - sizeOf(old) },
  };
}

export function sumOfTotals(a: KindTotals, b: KindTotals): KindTotals {
  const sum = (kind: keyof KindTotals) => ({ units: a[kind].units + b[kind].units, size: a[kind].size + b[kind].size });
  return { passwords: sum('passwords'), bookmarks: sum('bookmarks'), manifests: sum('manifests') };
}

/** Shrinking is always allowed, so that a profile which predates a limit can be brought under it. */
export function exceedsKindLimit(before: KindTotals, after: KindTotals): boolean {
  return Object.values(KINDS).some((kind) =>
    (['units', 'size'] as const).some(
      (measure) => after[kind][measure] > Math.max(before[kind][measure], KIND_LIMITS[kind][measure]),
    ),
  );
}
