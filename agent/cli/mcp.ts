import type { Command } from 'commander';

export function mcp(program: Command): void {
  program
    .command('mcp')
    .description("serve this orb's profile commands to a coding agent, as an MCP server on standard input and output")
    .action(async () => (await import('../mcp/server.ts')).serveMcp());
}
