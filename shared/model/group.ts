/** Like `Map.groupBy`, which Node 20 lacks, but skips the items whose key is undefined. */
export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => string | undefined): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (key !== undefined) groups.get(key)?.push(item) ?? groups.set(key, [item]);
  }
  return groups;
}
