import { type ChildProcess, spawn } from 'node:child_process';
import { readText } from '../../util/files.ts';
import { signalChrome } from '../../util/signal.ts';

const STOP_TIMEOUT_MS = 1000;

/** Stops all of Chrome's processes with SIGSTOP for a moment. Without a process ID, Chrome is not running. */
export class Pause {
  longestMs = 0;
  private guard: ChildProcess | undefined;

  constructor(private readonly chromePid: number | undefined) {}

  during<T>(work: () => T): T {
    const pid = this.chromePid;
    if (!pid) return work();
    this.guard ??= startGuard(pid);
    const began = performance.now();
    try {
      signalChrome(pid, 'SIGSTOP');
      while (isRunning(pid) && performance.now() - began < STOP_TIMEOUT_MS);
      return work();
    } finally {
      // Measured first: once Chrome runs, this process may have to wait for a core.
      this.longestMs = Math.max(this.longestMs, performance.now() - began);
      signalChrome(pid, 'SIGCONT');
    }
  }

  close(): void {
    this.guard?.kill('SIGKILL');
  }
}

/** Starts a detached shell that resumes Chrome when its input closes, which happens however this process dies. */
function startGuard(chromePid: number): ChildProcess {
  const guard = spawn('/bin/sh', ['-c', `read _; kill -s CONT -- -${chromePid}`], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  guard.on('error', () => {});
  if (!guard.pid) throw new Error('the process that guards a paused Chrome did not start');
  return guard;
}

/** A signal takes effect a little after it is sent. */
function isRunning(pid: number): boolean {
  return /\) [RSD] [^)]*$/.test(readText(`/proc/${pid}/stat`) ?? '');
}
