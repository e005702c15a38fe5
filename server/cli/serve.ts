import { type Command, Option } from 'commander';
import { signInUrl } from '../config/config.ts';
import { withServices } from './context.ts';

const FIRST_USER = 'owner';

export function serveCommand(program: Command): void {
  program
    .command('serve')
    .description('run the server; the first start makes the master key and a user, and prints a sign-in link')
    .addOption(new Option('--parent-runs-orbs', 'send the orb tokens of threads from the web app over IPC').hideHelp())
    .action(({ parentRunsOrbs }: { parentRunsOrbs?: boolean }) =>
      withServices(async (services) => {
        const { store, tokens, log } = services;
        const stopAsked = new Promise((stop) => process.once('SIGTERM', stop).once('SIGINT', stop));
        if (parentRunsOrbs) store.bus.on('orbWanted', (wanted) => process.connected && process.send?.(wanted));
        const server = await (await import('../http/listen.ts')).listen(services);
        try {
          const first = (await store.tables.users.isEmpty()) && (await store.tables.users.insert(FIRST_USER));
          const link = first && signInUrl(server.origin, (await tokens.signInLink(first.id)).secret);
          console.log(`Listening on ${server.origin}`);
          if (link) console.log(`Sign in as "${FIRST_USER}" with this one-time link: ${link}`);
          log.info({ store: store.engine.kind, node: store.node }, 'started');
          await stopAsked;
        } finally {
          await server.close();
        }
        log.info('stopped');
      }),
    );
}
