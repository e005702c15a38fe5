import type { Command } from 'commander';
import { type Output, print, withServices } from './context.ts';

export function adminTokenCommand(program: Command): void {
  program
    .command('admin-token')
    .description('print a new token with which a host can create users; the previous one stops working')
    .option('--json', 'print JSON')
    .action(async (output: Output) => {
      const token = await withServices(({ tokens }) => tokens.replaceAdminToken());
      print(output, { token }, token);
    });
}
