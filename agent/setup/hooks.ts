import { Failure } from '../util/failure.ts';
import { shellQuote } from '../util/shell.ts';

const BIN = '$HOME/.local/share/amp-profile/bin';

/** For shells that read no start-up file. agent-browser takes `cdp` from the user's settings, but not from a project's. */
const ADD_CDP_SETTING = `const [, file, cdp] = process.argv;
    const settings = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file)) : {};
    fs.writeFileSync(file, JSON.stringify({ cdp, ...settings }, null, 2))`;

/** It never enrols: its result is a snapshot, which many threads share. `source` is anything that npm installs. */
export const setupBlock = (source: string) => `(
  set -e
  cd "$(git rev-parse --show-toplevel 2>/dev/null || pwd)"
  bin="${BIN}"
  PATH="$bin:$PATH"
  command -v amp-profile >/dev/null || npm install --global --prefix "\${bin%/bin}" ${shellQuote(source)}
  amp-profile shim "$bin" >/dev/null
  if ! amp-profile doctor --find-chrome >/dev/null 2>&1; then
    [ "$(id -u)" = 0 ] && as_root= || as_root='sudo -n'
    $as_root apt-get update -qq
    $as_root apt-get install -y -qq --no-install-recommends chromium fonts-liberation
  fi
  line='export PATH="${BIN}:$PATH" AGENT_BROWSER_CDP="\${AGENT_BROWSER_CDP:-\${AMP_PROFILE_CDP_PORT:-9222}}"'
  touch "$HOME/.profile"
  for file in "$HOME/.profile" "$HOME/.bash_profile" "$HOME/.bashrc"; do
    [ ! -f "$file" ] || grep -qxF "$line" "$file" || printf '\\n%s\\n' "$line" >>"$file"
  done
  mkdir -p "$HOME/.agent-browser"
  node -e '${ADD_CDP_SETTING}' "$HOME/.agent-browser/config.json" "\${AMP_PROFILE_CDP_PORT:-9222}"
)`;

/** A host waits 10 seconds for this hook. An agent that needs longer goes on by itself. */
export const RESUME_BLOCK = `PATH="${BIN}:$PATH" timeout 8 amp-profile agent --detach >/dev/null ||
  echo 'amp-profile: the browser is not ready yet; "amp-profile doctor" says why.' >&2`;

export const AGENTS_LINE =
  '- To browse signed in, run `amp profile list`, then `amp profile use <name>`; `agent-browser` and the Chrome at `amp profile env` then have that profile. At a login page, run `amp profile ask <url>`. Never print or copy its cookies.';

const [BEGIN, END] = ['# >>> amp-profile init >>>', '# <<< amp-profile init <<<'];
const BLOCK = new RegExp(`^${BEGIN}$.*?^${END}$`, 'ms');
/** A last command after which nothing would run. */
const FINAL_COMMAND = /^(?:exit|exec)\b(?:.*\\\n)*.*(?:\n\s*(?:#.*)?)*$(?![\s\S])/m;

/** A shell script with our block in it once, and all else as it was. */
export function withBlock(name: string, script: string | undefined, block: string): string {
  const text = script?.trim() ? script : '#!/usr/bin/env bash\nset -euo pipefail\n';
  if (/^#!/.test(text) && !/^#!.*\b(?:ba|da|z|k)?sh\b/.test(text)) {
    throw new Failure(`${name} is not a shell script; move it aside, call it from a new ${name}, and run this again.`);
  }
  const ours = `${BEGIN}\n${block}\n${END}`;
  if (BLOCK.test(text)) return text.replace(BLOCK, () => ours);
  const at = FINAL_COMMAND.exec(text)?.index ?? text.length;
  return `${text.slice(0, at).replace(/\n?$/, '\n')}\n${ours}\n${text.slice(at)}`;
}
