import { join } from 'node:path';
import * as z from 'zod';
import { permissionsKey, siteOfPatterns } from '../../../shared/merge/units.ts';
import { groupBy } from '../../../shared/model/group.ts';
import type { Permissions } from '../../../shared/protocol/saves.ts';
import { readText } from '../../util/files.ts';
import { placeJsonFile } from '../../util/json-file.ts';

/** The settings that a person chooses. Chrome keeps its own bookkeeping, such as visit counts, in the same section. */
const TYPES = new Set(
  `ar auto_picture_in_picture automatic_downloads automatic_fullscreen autoplay background_sync bluetooth_guard
  bluetooth_scanning camera_pan_tilt_zoom captured_surface_control clipboard cookies durable_storage
  file_system_write_guard geolocation geolocation_with_options hand_tracking hid_guard idle_detection images javascript
  javascript_jit javascript_optimizer keyboard_lock local_fonts local_network local_network_access loopback_network
  media_stream_camera media_stream_mic midi_sysex mixed_script notifications payment_handler pointer_lock popups sensors
  serial_guard sound speaker_selection storage_access subresource_filter usb_guard vr web_app_installation webid_api
  window_placement`.split(/\s+/),
);

const Rules = z.record(z.string(), z.looseObject({ setting: z.json().optional() }));
const Exceptions = z.looseObject(Object.fromEntries([...TYPES].map((type) => [type, Rules.optional()])));
const Preferences = z.looseObject({
  profile: z
    .looseObject({ content_settings: z.looseObject({ exceptions: Exceptions.prefault({}) }).prefault({}) })
    .prefault({}),
});

function* rulesOf(exceptions: z.infer<typeof Exceptions>) {
  for (const type of TYPES) {
    for (const [patterns, { setting, expiration }] of Object.entries(exceptions[type] ?? {})) {
      const site = siteOfPatterns(patterns);
      const isTemporary = !!expiration && expiration !== '0';
      if (site && setting !== undefined && !isTemporary) yield { site, type, patterns, setting };
    }
  }
}

function load(profile: string) {
  return Preferences.parse(JSON.parse(readText(join(profile, 'Preferences')) ?? '{}'));
}

/** Undefined until Chrome has written its site settings. */
export function readPermissions(profile: string): Permissions[] | undefined {
  const { exceptions } = load(profile).profile.content_settings;
  if (Object.keys(exceptions).length === 0) return undefined;
  return [...groupBy(rulesOf(exceptions), ({ site }) => site)].map(([site, rules]) => ({
    kind: 'permissions',
    site,
    rules: rules.map(({ site: _, ...rule }) => rule),
  }));
}

/** Replaces or deletes the permissions of whole sites, by unit key, in a stopped Chrome. */
export function writePermissions(profile: string, changes: ReadonlyMap<string, Permissions | null>): void {
  const preferences = load(profile);
  const { exceptions } = preferences.profile.content_settings;
  for (const { site, type, patterns } of rulesOf(exceptions)) {
    if (changes.has(permissionsKey(site))) delete exceptions[type]?.[patterns];
  }
  for (const { type, patterns, setting } of [...changes.values()].flatMap((site) => site?.rules ?? [])) {
    if (!TYPES.has(type)) continue;
    exceptions[type] ??= {};
    exceptions[type][patterns] = { setting };
  }
  placeJsonFile(join(profile, 'Preferences'), preferences);
}
