import { createReadStream, statSync } from 'node:fs';
import type { Command } from 'commander';
import { assertImportable } from '../../shared/formats/imported.ts';
import { describeImport, describeSkipped } from '../../shared/formats/report.ts';
import { describeError, Failure } from '../util/failure.ts';
import { print } from './output.ts';
import { owner } from './owner.ts';

/** For an option that may be repeated, or given as a list with commas. */
export const sitesOption = (given: string, earlier: string[] = []) => [...earlier, ...given.split(',').filter(Boolean)];

async function bytesOf(file: string): Promise<Buffer> {
  const parts: Buffer[] = [];
  let size = 0;
  try {
    if (file !== '-') assertImportable(statSync(file).size);
    for await (const part of file === '-' ? process.stdin : createReadStream(file, { highWaterMark: 2 ** 22 })) {
      size += part.length;
      assertImportable(size);
      parts.push(part);
    }
  } catch (error) {
    if (!(error as NodeJS.ErrnoException).syscall) throw error;
    throw new Failure(`${file} cannot be read (${describeError(error).code}); name a file that you can open.`);
  }
  return Buffer.concat(parts);
}

export function importFile(program: Command): void {
  program
    .command('import')
    .description('add cookies, local storage or passwords from a file')
    .argument('<name>')
    .argument(
      '<file>',
      'Playwright or agent-browser state, cookies.txt, cookie JSON or password CSV; - for standard input',
    )
    .option('--site <host>', 'only this host and those below it; repeat it for more', sitesOption)
    .action(async (name: string, file: string, options: { site?: string[] }, command: Command) => {
      const bytes = await bytesOf(file);
      const { readImport } = await import('../../shared/formats/read-import.ts');
      const { importInto } = await import('../../shared/formats/import-into.ts');
      const imported = readImport(bytes, { sites: options.site, now: Date.now() });
      const { describeSharedDomains } = await import('../../shared/model/named-host.ts');
      const { sharedDomains = [] } = imported;
      const report = await importInto(await owner(), name, imported);
      print(
        command,
        { format: imported.format, sharedDomains, ...report },
        [describeImport(report), describeSharedDomains(sharedDomains), ...describeSkipped(report.skipped)]
          .filter(Boolean)
          .join('\n'),
      );
    });
}
