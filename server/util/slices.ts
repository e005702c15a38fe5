/** Both databases limit how many parameters a statement has. */
export function* slices<Part>(
  rows: { length: number; slice(start: number, end: number): Part },
  size = 500,
): Generator<Part> {
  for (let start = 0; start < rows.length; start += size) yield rows.slice(start, start + size);
}
