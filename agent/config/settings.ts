import * as z from 'zod';
import type { ChromeSettings } from '../chrome/flags.ts';
import { Failure } from '../util/failure.ts';
import { DEFAULT_CDP_PORT, type Home, homeFrom } from './home.ts';
import { keepsLoopback } from './loopback.ts';

export interface Settings {
  home: Home;
  chrome: ChromeSettings;
  /** Loopback hosts are this orb's own (X3). */
  insideOrb: boolean;
  saveSeconds: number;
}

function parsed<T>(text: string | undefined, schema: z.ZodType<T>, problem: string): T | undefined {
  if (!text?.trim()) return undefined;
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    throw new Failure(problem);
  }
}

export function chromeSettingsFrom(env: NodeJS.ProcessEnv): ChromeSettings {
  const port = parsed(
    env.AMP_PROFILE_CDP_PORT,
    z.int().min(1).max(65_535),
    'AMP_PROFILE_CDP_PORT is not a port; give a number from 1 to 65535.',
  );
  const extraArguments = parsed(
    env.AMP_PROFILE_CHROME_ARGS,
    z.array(z.string()),
    'AMP_PROFILE_CHROME_ARGS is not a JSON array of strings; write it like ["--lang=de"].',
  );
  return { program: env.AMP_PROFILE_CHROME, cdpPort: port ?? DEFAULT_CDP_PORT, extraArguments: extraArguments ?? [] };
}

export function settingsFrom(env: NodeJS.ProcessEnv): Settings {
  const saveSeconds = parsed(
    env.AMP_PROFILE_SAVE_SECONDS,
    z.number().min(0.1).max(2_000_000),
    'AMP_PROFILE_SAVE_SECONDS is not a time; give the seconds between saves, such as 120.',
  );
  return {
    home: homeFrom(env),
    chrome: chromeSettingsFrom(env),
    insideOrb: keepsLoopback(env),
    saveSeconds: saveSeconds ?? 120,
  };
}
