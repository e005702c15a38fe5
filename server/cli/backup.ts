import type { Command } from 'commander';
import { type Output, print, withStorage } from './context.ts';

export function backupCommand(program: Command): void {
  program
    .command('backup <file>')
    .description('write everything, still encrypted, to one file; the server may be running')
    .option('--json', 'print JSON')
    .action(async (file: string, output: Output) => {
      const { backUp } = await import('../backup/backup.ts');
      const missingChunks = await withStorage((storage) => backUp(storage, file));
      print(
        output,
        { file, missingChunks },
        `Wrote ${file}. It opens only with the master key, so keep a copy of that elsewhere.`,
      );
      if (missingChunks > 0) {
        throw new Error(
          `The backup lacks ${missingChunks} chunks of saved site data that the chunk store has lost; check that store.`,
        );
      }
    });
}
