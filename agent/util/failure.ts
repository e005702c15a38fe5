/** An error that a user can act on. Its message is one sentence: the cause, then the next step. */
export class Failure extends Error {
  constructor(
    message: string,
    readonly code = 'failed',
  ) {
    super(message);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The cause in an error's sentence, for a caller that knows a better next step. */
export const withoutNextStep = (message: string) => message.replace(/;[^;]*$|\.$/, '');

export function describeError(error: unknown): { code: string; message: string } {
  const { code } = error as { code?: unknown };
  return { code: typeof code === 'string' ? code : 'failed', message: messageOf(error) };
}

/** For a catch clause that expects a file or a process to be gone. Any other error goes on. */
export function unlessGone(error: unknown): undefined {
  const { code } = error as NodeJS.ErrnoException;
  if (code !== 'ENOENT' && code !== 'ESRCH') throw error;
  return undefined;
}
