import type { Command } from 'commander';
import { type Output, print, withStorage } from './context.ts';

export function rotateKeyCommand(program: Command): void {
  program
    .command('rotate-key')
    .description('replace the master key file; stop the server first')
    .option('--json', 'print JSON')
    .action(async (output: Output) => {
      const { rotateKey } = await import('../backup/rotate-key.ts');
      const keyFile = await withStorage(({ engine }, config) => rotateKey(engine, config).then(() => config.keyFile));
      print(
        output,
        { keyFile },
        `${keyFile} holds a new master key. Earlier backups open only with the old one, so copy the new key to a safe place and back up again.`,
      );
    });
}
