import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { asTitle, placeName } from '../config/title.ts';
import { print } from './output.ts';
import { owner } from './owner.ts';

const LOOK_EVERY_MS = 250;

function addressOf(typed: string, command: Command): string {
  const address = typed.includes('://') ? typed : `https://${typed}`;
  if (/^https?:/i.test(address) && URL.canParse(address)) return new URL(address).href;
  return command.error('That is not a web address; give one such as https://example.com/login.');
}

async function tabsOf(cdpUrl: string): Promise<string[]> {
  const targets: { id: string; type: string }[] = await fetch(`${cdpUrl}/json/list`).then(
    (answer) => answer.json(),
    () => [],
  );
  return targets.filter(({ type }) => type === 'page').map(({ id }) => id);
}

async function showOnly(cdpUrl: string, address: string): Promise<void> {
  const blank = await tabsOf(cdpUrl);
  await (await fetch(`${cdpUrl}/json/new?${encodeURIComponent(address)}`, { method: 'PUT' })).json();
  for (const id of blank) await (await fetch(`${cdpUrl}/json/close/${id}`)).text();
}

/** The agent opens a new window when the last one closes, so a close is detected by all earlier tabs being gone. */
async function untilClosed(cdpUrl: string, earlier: string[], signal: AbortSignal): Promise<void> {
  while (await sleep(LOOK_EVERY_MS, true, { signal }).catch(() => false)) {
    const tabs = await tabsOf(cdpUrl);
    if (!tabs.some((id) => earlier.includes(id))) return;
    earlier = tabs;
  }
}

export function open(program: Command): void {
  program
    .command('open')
    .description('open a profile in a Chrome of its own, to sign in by hand')
    .argument('<name>')
    .argument('[url]')
    .action(async (profile: string, url: string | undefined, _options: unknown, command: Command) => {
      const address = url && addressOf(url, command);
      const [client, { withOrb }] = await Promise.all([owner(), import('./with-orb.ts')]);
      process.exitCode = await withOrb(
        client,
        { profile, title: asTitle(`${placeName()}: amp-profile open`) },
        async ({ status, onSignal }) => {
          const { cdpUrl, threadId = '' } = status;
          const finished = new AbortController();
          onSignal(() => finished.abort());
          if (address) await showOnly(cdpUrl, address);
          const hasWindow = !!(process.env.DISPLAY || process.env.WAYLAND_DISPLAY);
          const desktopUrl = hasWindow ? null : (await client.desktopLink(threadId)).url;
          const tabs = await tabsOf(cdpUrl);
          const where = desktopUrl ? `Sign in at ${desktopUrl}` : 'Sign in in the window that has opened.';
          print(
            command,
            { threadId, cdpUrl, desktopUrl },
            `${where}\nClose its last tab or press Ctrl-C to save and finish.`,
          );
          await untilClosed(cdpUrl, tabs, finished.signal);
          return 0;
        },
      );
    });
}
