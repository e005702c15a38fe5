import { type LevelWithSilent, type Logger, pino } from 'pino';
import { ServiceError } from '../../shared/protocol/errors.ts';

export function codeOf(error: unknown): string {
  return error instanceof Error && 'code' in error ? String(error.code) : '';
}

/** An error's message can quote profile data, so the log gets only its type, code and stack frames (X2). */
function withoutMessage(error: unknown): object {
  if (!(error instanceof Error)) return { type: typeof error };
  const frames = (error.stack ?? '').replace(error.message, '').split('\n');
  return { type: error.constructor.name, code: codeOf(error), at: frames.slice(1, 6).map((frame) => frame.trim()) };
}

export function createLog(level: LevelWithSilent): Logger {
  const destination = pino.destination({ fd: 2, sync: true });
  // A failed write to the log, as on a full disk, must not crash the server.
  destination.on('error', () => {});
  return pino({ level, base: undefined, serializers: { err: withoutMessage } }, destination);
}

// Patterns for the error codes of the operating system, SQLite and PostgreSQL.
const KNOWN_ERRORS: [RegExp, 'unavailable' | 'internal', string][] = [
  [
    /^(?:ENOSPC|EDQUOT|EFBIG|SQLITE_FULL|SQLITE_IOERR_(?:WRITE|SHMSIZE)|53100)$/,
    'unavailable',
    "The server's disk is full or cannot be written, so nothing was stored; free some space and try again.",
  ],
  [/^(?:SQLITE_(?:CORRUPT|NOTADB)|XX00[12])/, 'internal', "The server's database is damaged; restore a backup."],
  [
    /^(?:ECONN|EPIPE|ETIMEDOUT|SQLITE_BUSY|08...$|57P0.$|53300$|40P01$)/,
    'unavailable',
    'The server cannot reach its database just now; try again in a moment.',
  ],
];

export function knownError(error: unknown): ServiceError | undefined {
  if (error instanceof ServiceError) return error;
  // The PostgreSQL client gives a lost connection no code.
  const isCutOff =
    error instanceof Error &&
    /^(?:Connection terminated|timeout exceeded|Client has encountered|Query read timeout)/.test(error.message);
  const fault = KNOWN_ERRORS.find(([codes]) => codes.test(isCutOff ? 'ECONNRESET' : codeOf(error)));
  return fault && new ServiceError(fault[1], fault[2]);
}

/** Returns the error to send to a caller. Errors that are the server's fault are also logged. */
export function toServiceError(log: Logger, error: unknown): ServiceError {
  const known = knownError(error);
  if (!known || known !== error || known.code === 'internal') log.error({ err: error }, 'failed');
  return (
    known ?? new ServiceError('internal', 'The server met an unexpected fault; try again, and see its log if it stays.')
  );
}
