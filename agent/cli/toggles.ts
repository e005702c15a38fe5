import type { Command } from 'commander';

export interface Toggles {
  allowAgent?: boolean;
  allowMultiplayer?: boolean;
}

export function withToggles(command: Command): Command {
  return command
    .option('--allow-agent', 'let anything in your orbs list and select it')
    .option('--no-allow-agent', 'let only you select it')
    .option('--allow-multiplayer', 'let multiplayer threads use it')
    .option('--no-allow-multiplayer', 'keep it out of multiplayer threads');
}

export function describeToggles({ allowAgent, allowMultiplayer }: Toggles): string {
  const state = (isOn?: boolean) => (isOn ? 'on' : 'off');
  return `Allow Agent to Select is ${state(allowAgent)}, Allow in Multiplayer is ${state(allowMultiplayer)}.`;
}
