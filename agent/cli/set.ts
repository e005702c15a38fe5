import type { Command } from 'commander';
import { offlineNote } from '../../shared/client/offline-orbs.ts';
import { print } from './output.ts';
import { owner } from './owner.ts';
import { describeToggles, type Toggles, withToggles } from './toggles.ts';

const hostsIn = (list: string) => list.split(/[\s,]+/).filter(Boolean);

export function set(program: Command): void {
  withToggles(program.command('set'))
    .description("change a profile's settings")
    .argument('<name>')
    .option('--never-sync <hosts>', 'the hosts of which it keeps nothing, comma-separated; "" for none', hostsIn)
    .action(async (name: string, settings: Toggles & { neverSync?: string[] }, command: Command) => {
      if (Object.keys(settings).length === 0) command.error('Nothing to set; give an option such as --allow-agent.');
      const client = await owner();
      const profile = await client.updateProfile(name, settings);
      // The threads that lose the profile, or a host of it.
      const threads =
        settings.allowMultiplayer === false || settings.neverSync?.length ? await client.listThreads() : [];
      const affected = threads.filter(({ wasShared }) => wasShared || settings.neverSync?.length);
      const hosts = profile.neverSync.length > 0 ? ` It never syncs ${profile.neverSync.join(', ')}.` : '';
      print(
        command,
        profile,
        `${profile.name}: ${describeToggles(profile)}${hosts}${offlineNote(affected, profile.id)}`,
      );
    });
}
