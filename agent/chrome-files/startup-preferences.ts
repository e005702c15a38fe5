import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { placeJsonFile } from '../util/json-file.ts';

const Section = z.looseObject({}).optional();
const Preferences = z.looseObject({ session: Section, profile: Section, net: Section }).catch({});

/** Sets the preferences that sync relies on, before every start. A file that Chrome could not read either is replaced. */
export async function seedStartupPreferences(userDataDir: string): Promise<void> {
  const path = join(userDataDir, 'Default', 'Preferences');
  const stored: unknown = await readFile(path, 'utf8')
    .then(JSON.parse)
    .catch(() => ({}));
  const { session, profile, net, ...others } = Preferences.parse(stored);
  const preferences = {
    ...others,
    // Brings tabs back. It also stops Chrome from deleting session cookies when its last tab closes, which would look like a sign-out.
    session: { ...session, restore_on_startup: 1 },
    // After a crash Chrome would ask before it restores anything.
    profile: { ...profile, exit_type: 'Normal' },
    // Chrome would open a connection to each origin that the hidden page visits (L7).
    net: { ...net, network_prediction_options: 2 },
  };
  placeJsonFile(path, preferences);
}
