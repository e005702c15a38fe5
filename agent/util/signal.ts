import { unlessGone } from './failure.ts';

/** Chrome leads its own process group, which its helpers share. */
export function signalChrome(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-pid, signal);
  } catch (error) {
    unlessGone(error);
  }
}
