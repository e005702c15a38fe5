import type { Command } from 'commander';

export { count } from '../../shared/model/count.ts';

const wantsJson = (command: Command): boolean => !!command.optsWithGlobals().json;

/** Text from users and sites must not drive the terminal. */
export function plain(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, '\ufffd');
}

/** Prints a command's result: `json` under --json, else `text`. */
export function print(command: Command, json: unknown, text: string): void {
  process.stdout.write(`${wantsJson(command) ? JSON.stringify(json) : plain(text)}\n`);
}

export function printError(command: Command, error: { code: string; message: string }): void {
  process.stderr.write(`${plain(error.message)}\n`);
  if (wantsJson(command)) print(command, { error }, '');
}

export function table(rows: readonly (readonly string[])[]): string {
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
  );
  const line = (row: readonly string[]) =>
    row.map((cell, column) => cell.replaceAll('\n', ' ').padEnd(widths[column] ?? 0));
  return rows.map((row) => line(row).join('  ').trimEnd()).join('\n');
}

/** Asks before something is erased. Without a terminal, it goes ahead. */
export async function confirmed(question: string, { yes }: { yes?: boolean }): Promise<boolean> {
  if (yes || !process.stdin.isTTY || !process.stdout.isTTY) return true;
  const { confirm } = await import('@clack/prompts');
  const isConfirmed = (await confirm({ message: plain(question), initialValue: false })) === true;
  if (!isConfirmed) process.exitCode = 1;
  return isConfirmed;
}
