#!/usr/bin/env bash
# Installs the committed tree outside the checkout, from `npm pack` and from a git URL, and syncs two Chromes with each.
# As root it runs as the user nobody. Where Chrome can have no sandbox, set NO_SANDBOX=1.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)

if [ -z "${WORK:-}" ]; then
  WORK=$(mktemp -d)
  trap 'rm -rf "$WORK"' EXIT
  git clone -q "$repository" "$WORK/clone"
  (cd "$repository" && npm pack --silent --pack-destination "$WORK" >/dev/null)
  as_user=()
  if [ "$(id -u)" = 0 ]; then
    chown -R nobody "$WORK"
    as_user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
  fi
  cd "$WORK"
  # `npm run` has exported the caller's cache and settings file, which that user cannot open.
  "${as_user[@]}" env -u npm_config_cache -u npm_config_userconfig WORK="$WORK" HOME="$WORK" bash -s -- <"$repository/scripts/check-install.sh"
  exit
fi

free_port() { node -e 'const s = net.createServer().listen(0, "127.0.0.1", () => s.close(console.log(String(s.address().port))))'; }
field() { node -p "JSON.parse(fs.readFileSync(0)).$1"; }
eventually() {
  for _ in $(seq 300); do "$@" >/dev/null 2>&1 && return || sleep 0.1; done
  echo "check-install: gave up waiting for: $*" >&2
  return 1
}
orb_token() {
  node -e 'const { AMP_PROFILE_URL: url, AMP_PROFILE_TOKEN: token } = process.env;
    fetch(`${url}/v1/threads`, { method: "POST", headers: { authorization: `Bearer ${token}` } }).then((r) => r.text()).then(console.log)' | field orbToken
}
start_orb() { AMP_PROFILE_HOME="$place/$1" AMP_PROFILE_TOKEN=$(orb_token) AMP_PROFILE_CDP_PORT=$(free_port) amp-profile use Work --json | field cdpUrl; }
open_in() { node -e 'fetch(`${process.argv[1]}/json/new?${process.argv[2]}`, { method: "PUT" })' "$@"; }
has_saved_data() { AMP_PROFILE_HOME="$place/$1" amp-profile save --json | grep -q '"size":[1-9]'; }
is_signed_in() { open_in "$1" "$site/account" && test -e "$place/signed-in"; }

check() (
  name=$1 place="$WORK/$1"
  mkdir "$place" && cd "$place"
  npm install --prefix "$place" --no-audit --no-fund --loglevel=error "$2"
  export PATH="$place/node_modules/.bin:$PATH" AMP_PROFILE_DATA_DIR="$place/data" AMP_PROFILE_KEY_FILE="$place/master.key"
  PORT=$(free_port)
  export PORT AMP_PROFILE_URL="http://127.0.0.1:$PORT"
  export AMP_PROFILE_CHROME_ARGS="[${NO_SANDBOX:+\"--no-sandbox\",}\"--disable-background-networking\",\"--disable-component-update\",\"--disable-sync\",
    \"--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost\"]"

  amp-profile-server serve >server.log 2>&1 &
  server=$! site_port=$(free_port)
  site="http://app.test:$site_port"
  node -e 'http.createServer(({ url, headers }, response) => {
    if (url === "/login") response.setHeader("set-cookie", "sid=1; HttpOnly");
    if (url === "/account" && headers.cookie === "sid=1") fs.writeFileSync("signed-in", "");
    response.setHeader("content-type", "text/html").end("<script>indexedDB.open(`app`)</script>");
  }).listen(process.argv[1], "127.0.0.1")' "$site_port" &
  trap "kill $server $!; for orb in a b; do AMP_PROFILE_HOME='$place'/\$orb amp-profile stop >/dev/null; done" EXIT
  eventually grep -q Listening server.log

  AMP_PROFILE_TOKEN=$(amp-profile-server user add tester --json | field token)
  export AMP_PROFILE_TOKEN
  amp-profile create Work --allow-agent >/dev/null
  a=$(start_orb a)
  b=$(start_orb b)
  open_in "$a" "$site/login"
  eventually is_signed_in "$b"
  eventually has_saved_data a
  echo "check-install: from $name, as $(id -un): a sign-in went from one Chrome to the other, and site data was saved."
)

check pack "$WORK"/amp-profile-*.tgz </dev/null
check git "git+file://$WORK/clone" </dev/null
