export const SKILL_PATH = '.agents/skills/amp-profile/SKILL.md';

export const SKILL = `---
name: amp-profile
description: Browse with the owner's sign-ins. Use before opening a site that needs an account, and whenever a page asks you to log in.
---

# Browsing signed in

This machine's Chrome can use one of the owner's browser profiles. Other agents use the same profile at the same time.

## Choose a profile

1. Run \`amp-profile list\`, and pick the profile that is signed in to the site you need. If several fit, ask the user.
2. Run \`amp-profile use <name>\`. Add \`--renew\` if you only need to read. A switch closes all tabs.
3. Browse with \`agent-browser\`, or attach to the Chrome that \`amp-profile env\` names. Use its default context, since a new
   context is not signed in.

If no profile fits, \`amp-profile suggest <name>\` asks the owner for a new one. \`amp-profile sites\` shows each host's state, and
\`amp-profile check <url>\` tests one before a long task.

## At a login page

Never guess a password, create an account, or ask the user to send you a password or a code. Run:

\`\`\`sh
amp-profile ask <the page you wanted> --reason "<what you need it for>" --timeout 10m
\`\`\`

It prints a link; show it to the user. When the command succeeds, reload the page and go on. After a timeout the request stays
open, so do other work and ask again. If the owner declines, do not ask again.

## Take care

- Logging out of a site signs out every orb on the profile, and only the owner can sign in again. Log out only when told to.
- Switching accounts changes the account for every orb too.
- Never print, copy or commit cookies, tokens or passwords.
`;
