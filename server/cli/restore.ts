import type { Command } from 'commander';
import { type Output, print, withStorage } from './context.ts';

const WARNING =
  'Profiles that were deleted and tokens that were revoked after this backup are back; delete and revoke them again. ' +
  'A backup holds a deleted profile, encrypted, until the master key is rotated and the old one destroyed.';

export function restoreCommand(program: Command): void {
  program
    .command('restore <file>')
    .description('replace all data with a backup from either store; stop the server first')
    .option('--json', 'print JSON')
    .action(async (file: string, output: Output) => {
      const { restore } = await import('../backup/restore.ts');
      const replaced = await withStorage((storage, config) => restore(storage, config, file));
      const kept = replaced ? ` What it replaced is in ${replaced}.` : '';
      print(output, { file, replaced, warning: WARNING }, `Restored ${file}.${kept}\n${WARNING}`);
    });
}
