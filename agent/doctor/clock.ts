import { count } from '../../shared/model/count.ts';
import { Failure } from '../util/failure.ts';

/** Sites commonly allow about this much when they check a token's times. */
const TOLERANCE_MS = 60_000;

function describeSpan(ms: number): string {
  const minutes = Math.round(ms / 60_000);
  if (minutes < 120) return count(minutes, 'minute');
  return minutes < 48 * 60 ? count(Math.round(minutes / 60), 'hour') : count(Math.round(minutes / (24 * 60)), 'day');
}

/** Compares this machine's clock with the `Date` header of the server's answer (L10). */
export async function checkClock(askServer: () => Promise<Response>): Promise<string> {
  const response = await askServer();
  const ahead = Date.now() - Date.parse(response.headers.get('date') ?? '');
  await response.body?.cancel();
  if (Number.isNaN(ahead)) return "not compared, as the server's answer has no date";
  if (Math.abs(ahead) <= TOLERANCE_MS) return "within a minute of the server's";
  throw new Failure(
    `This machine's clock is ${describeSpan(Math.abs(ahead))} ${ahead > 0 ? 'ahead of' : 'behind'} the server's, which sync corrects for but sites and certificate checks do not; set the wrong one right, for example with NTP.`,
  );
}
