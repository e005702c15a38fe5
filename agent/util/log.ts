/**
 * One line on standard error. Chrome's and the system's error messages can quote a site or a value, so of an error
 * only its kind is written.
 */
export function log(event: string, error?: unknown): void {
  const kind = error instanceof Error ? ` (${(error as NodeJS.ErrnoException).code ?? error.constructor.name})` : '';
  process.stderr.write(`${new Date().toISOString()} ${event}${kind}\n`);
}
