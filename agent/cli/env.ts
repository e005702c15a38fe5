import type { Command } from 'commander';
import { homeFrom } from '../config/home.ts';
import { askAgent } from '../control/client.ts';
import { shellQuote } from '../util/shell.ts';
import { print } from './output.ts';

/** The variables by which automation tools find a running Chrome. */
export function toolVariables(cdpUrl: string): Record<string, string> {
  return { CDP_URL: cdpUrl, AGENT_BROWSER_CDP: cdpUrl, PLAYWRIGHT_MCP_CDP_ENDPOINT: cdpUrl };
}

export function env(program: Command): void {
  program
    .command('env')
    .description("print the export lines that point tools at this orb's Chrome")
    .action(async (_options: unknown, command: Command) => {
      const home = homeFrom(process.env);
      const status = await askAgent(home, { command: 'status' });
      const cdpUrl = status?.cdpUrl ?? (await (await import('../control/orphan.ts')).cdpUrlWithoutAgent(home));
      const variables = toolVariables(cdpUrl);
      const lines = Object.entries(variables).map(([name, value]) => `export ${name}=${shellQuote(value)}`);
      print(command, variables, lines.join('\n'));
    });
}
