import { closeSync, fchmodSync, fstatSync, openSync, writeFileSync } from 'node:fs';
import { type Command, Option } from 'commander';
import { describeSkipped } from '../../shared/formats/report.ts';
import type { ExportFormat } from '../../shared/formats/write-export.ts';
import { describeError, Failure } from '../util/failure.ts';
import { sitesOption } from './import.ts';
import { plain, print } from './output.ts';
import { owner } from './owner.ts';

const FORMATS: ExportFormat[] = ['playwright', 'cookies.txt'];

/** Also a file that was there before, or that the shell opened for us. */
function makePrivate(descriptor: number): void {
  if (fstatSync(descriptor).isFile()) fchmodSync(descriptor, 0o600);
}

function writePrivately(path: string, text: string): void {
  try {
    const descriptor = openSync(path, 'w', 0o600);
    makePrivate(descriptor);
    writeFileSync(descriptor, text);
    closeSync(descriptor);
  } catch (error) {
    throw new Failure(
      `${path} cannot be written (${describeError(error).code}); give --out a place where you can write.`,
    );
  }
}

export function exportFile(program: Command): void {
  program
    .command('export')
    .description("write a profile's cookies and local storage to standard output or a file")
    .argument('<name>')
    .addOption(new Option('--format <format>', 'playwright, unless --out ends in .txt').choices(FORMATS))
    .option('--out <file>', 'a file, which only you can read')
    .option('--site <host>', 'only this host and those below it; repeat it for more', sitesOption)
    .action(
      async (name: string, options: { format?: ExportFormat; out?: string; site?: string[] }, command: Command) => {
        const { out, format = out?.endsWith('.txt') ? 'cookies.txt' : 'playwright' } = options;
        const [items, { writeExport }, { describeSharedDomains }] = await Promise.all([
          (await owner()).exportItems(name),
          import('../../shared/formats/write-export.ts'),
          import('../../shared/model/named-host.ts'),
        ]);
        const { text, skipped, sharedDomains } = writeExport(items, format, options.site);
        for (const line of [describeSharedDomains(sharedDomains), ...describeSkipped(skipped)].filter(Boolean))
          process.stderr.write(`${plain(line)}\n`);
        if (out) {
          writePrivately(out, text);
          return print(
            command,
            { out, format, skipped, sharedDomains },
            `Wrote ${out}, which signs in whoever has it.`,
          );
        }
        makePrivate(process.stdout.fd);
        process.stdout.write(text);
      },
    );
}
