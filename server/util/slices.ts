/**
 * Splits a list or a string into slices. The default size keeps a statement within both databases' parameter limits.
 */
export function* slices<Part>(
  rows: { length: number; slice(start: number, end: number): Part },
  size = 500,
): Generator<Part> {
  for (let start = 0; start < rows.length; start += size) yield rows.slice(start, start + size);
}
