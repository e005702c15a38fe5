import { writeCookiesTxt } from './cookies-txt.ts';
import { writeState } from './playwright.ts';

export const EXPORT_FORMATS = {
  playwright: { write: writeState, fileEnding: '.json' },
  'cookies.txt': { write: writeCookiesTxt, fileEnding: '.cookies.txt' },
};
export type ExportFormat = keyof typeof EXPORT_FORMATS;
