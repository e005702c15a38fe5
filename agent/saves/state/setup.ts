import type { StoreFormat } from '../../../shared/protocol/saves.ts';

/** Where a profile's saves come from and go to. */
export interface SaveSetup {
  /** Chrome's user data folder. */
  chromeFolder: string;
  /** The folder of the `SaveState`. It is wiped together with Chrome's folder. */
  stateFolder: string;
  formats: StoreFormat[];
  profileId: string;
  server: { url: string; token: string };
  neverSync: { hosts: readonly string[]; loopback: boolean };
  readOnly: boolean;
}

/** A Chrome destroys site data from a later major version, or in a format that it lacks (S8). */
export interface ChromeCapabilities {
  /** The major version. */
  chrome: number;
  formats: StoreFormat[];
}

export function isDowngrade(from: ChromeCapabilities | null, to: ChromeCapabilities): boolean {
  return !!from && (to.chrome < from.chrome || from.formats.some((format) => !to.formats.includes(format)));
}
