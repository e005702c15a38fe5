import { McpServer } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import * as z from 'zod';
import { version } from '../../package.json';
import { homeFrom } from '../config/home.ts';
import { orbOrUserClient } from '../config/login.ts';
import { serviceFrom } from '../config/service.ts';
import { OUTCOME_SENTENCES, outcomeOf, requestSignIn } from '../control/ask.ts';
import { askOrStartAgent } from '../control/detach.ts';
import { checkSignIn, orbSites } from '../control/sign-ins.ts';

const INSTRUCTIONS =
  "These tools give this machine's Chrome the owner's sign-ins. Choose a profile before browsing. At a login page, never " +
  'guess a password: call ask_to_sign_in. Logging out of a site signs every orb on the profile out.';

/** Clients commonly give a tool one minute. */
const DEFAULT_WAIT_SECONDS = 50;

const url = z.string().describe('An http or https address');
const result = (value: Record<string, unknown>) => ({
  content: [{ type: 'text' as const, text: JSON.stringify(value) }],
  structuredContent: value,
});

/** No tool returns a cookie, a token or a password. The SDK turns a thrown error into a tool's error result. */
function createServer(): McpServer {
  const server = new McpServer({ name: 'amp-profile', version }, { instructions: INSTRUCTIONS });
  const readOnly = { readOnlyHint: true };

  server.registerTool(
    'list_profiles',
    {
      description: 'List the browser profiles that this orb may use, and the sites that each is signed in to.',
      annotations: readOnly,
    },
    async () => {
      const profiles = await orbOrUserClient().listProfiles();
      return result({
        profiles: profiles.map(({ name, signedInSites, expiredHosts }) => ({ name, signedInSites, expiredHosts })),
      });
    },
  );
  server.registerTool(
    'use_profile',
    {
      description:
        "Start this orb's Chrome with a profile, and return its CDP address. A switch of profile closes all tabs.",
      inputSchema: z.object({
        name: z.string().describe('A name from list_profiles'),
        readOnly: z.boolean().optional().describe('Change nothing in the profile'),
      }),
    },
    async ({ name, readOnly }) => {
      const request = { command: 'choose', profile: name, readOnly, service: serviceFrom(process.env) } as const;
      const status = await askOrStartAgent(homeFrom(process.env), request);
      return result({
        profile: status.profile,
        readOnly: status.readOnly,
        cdpUrl: status.cdpUrl,
        problems: status.problems,
      });
    },
  );
  server.registerTool(
    'list_sites',
    {
      description: "List the hosts of this orb's profile, each as signed_in, unknown, tab_only, expired or signed_out.",
      annotations: readOnly,
    },
    async () => result({ ...(await orbSites()) }),
  );
  server.registerTool(
    'check_sign_in',
    {
      description: 'Open a page that needs a sign-in, unseen, and say whether it ends on a login page.',
      inputSchema: z.object({ url }),
    },
    async ({ url }) => result({ ...(await checkSignIn(url)) }),
  );
  server.registerTool(
    'ask_to_sign_in',
    {
      description:
        'Ask the owner to sign in to a site, and wait. Show the user the link. After a timeout, call this again to go on waiting.',
      inputSchema: z.object({
        url,
        reason: z.string().optional().describe('One sentence for the owner on what the sign-in is needed for'),
        timeoutSeconds: z.number().min(0).max(86_400).default(DEFAULT_WAIT_SECONDS),
      }),
    },
    async ({ url, reason, timeoutSeconds }) => {
      const asked = await requestSignIn(url, reason);
      const outcome = await outcomeOf(asked, url, timeoutSeconds * 1000);
      return result({ outcome, message: OUTCOME_SENTENCES[outcome], link: asked.link });
    },
  );
  return server;
}

export function serveMcp(): void {
  serveStdio(createServer);
  // A wait for the owner would otherwise outlive the client.
  process.stdin.once('end', () => process.stdout.write('', () => process.exit()));
}
