import { ServiceError } from '../../shared/protocol/errors.ts';
import { Failure } from './failure.ts';

/** The stack's frames, without the message above them, which may itself have lines that look like frames. */
function framesOf({ stack = '', message }: Error): string {
  const start = stack.indexOf(message);
  const frames = start < 0 ? [] : (stack.slice(start + message.length).match(/\n +at .*/g) ?? []);
  // A frame of a script that ran in Chrome names its page.
  return frames.filter((frame) => /[ (](?:file:|node:)/.test(frame)).join('');
}

/**
 * Writes an event to standard error. Error messages from Chrome and the system can quote a site or a secret, so only
 * an error's code is written, and the stack frames of one that was not expected.
 */
export function log(event: string, error?: unknown): void {
  let details = '';
  if (error instanceof Error) {
    const isExpected = error instanceof Failure || error instanceof ServiceError;
    details = ` (${(error as NodeJS.ErrnoException).code ?? error.constructor.name})${isExpected ? '' : framesOf(error)}`;
  }
  process.stderr.write(`${new Date().toISOString()} ${event}${details}\n`);
}
