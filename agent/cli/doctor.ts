import { type Command, Option } from 'commander';
import { print, table } from './output.ts';

export function doctor(program: Command): void {
  program
    .command('doctor')
    .description('check each link from Chrome to the server, and name the broken one')
    .option('--offline', 'need no server: prove that two Chromes sync here')
    .addOption(new Option('--find-chrome').hideHelp())
    .action(async (options: { offline?: boolean; findChrome?: boolean }, command: Command) => {
      const { examine } = await import('../doctor/checks.ts');
      const links = await examine(options.findChrome ? 'chrome' : options.offline ? 'offline' : 'all');
      const broken = links.find(({ state }) => state === 'broken');
      const rows = links.map(({ state, name, detail }) => [state === 'broken' ? 'BROKEN' : state, name, detail]);
      print(command, { ok: !broken, broken: broken?.name ?? null, links }, table(rows));
      process.exitCode = broken ? 1 : 0;
    });
}
