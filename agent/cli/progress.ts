const QUIET_MS = 500;
const CLEAR_LINE = '\r\x1b[K';

/** On a terminal, work that takes long shows one line that it keeps rewriting. */
export async function withProgress<T>(work: (show: (text: string) => void) => Promise<T>): Promise<T> {
  const began = performance.now();
  let isShown = false;
  try {
    return await work((text) => {
      if (!process.stderr.isTTY || performance.now() - began < QUIET_MS) return;
      isShown = true;
      process.stderr.write(CLEAR_LINE + text);
    });
  } finally {
    if (isShown) process.stderr.write(CLEAR_LINE);
  }
}
