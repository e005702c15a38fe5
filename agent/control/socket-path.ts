import { closeSync, openSync } from 'node:fs';

/** A socket's path may have only 107 bytes, so it is reached through a descriptor of its folder. */
export function openSocketPath(folder: string): { path: string; close(): void } {
  const fd = openSync(folder, 'r');
  return { path: `/proc/self/fd/${fd}/control.sock`, close: () => closeSync(fd) };
}
