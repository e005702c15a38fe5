/** A tab can close or navigate at any moment, which fails whatever was on its way there and needs no remedy. */
export function unawaited(command: Promise<unknown>): void {
  command.catch(() => {});
}
