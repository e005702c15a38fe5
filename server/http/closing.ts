import { setMaxListeners } from 'node:events';
import * as z from 'zod';
import type { App } from './app-type.ts';

export const WaitQuery = z.object({ wait: z.stringbool().optional() });

/** Fires when the server begins to stop, so that long polls return. */
export function closingSignalOf(app: App): AbortSignal {
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  app.addHook('preClose', async () => closing.abort());
  return closing.signal;
}
