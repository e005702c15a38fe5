// Small sites whose logins differ in shape and language. Each is served on a host of its own, so they share paths.

export const page = (html) => `<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">${html}`;
export const form = (action, fields = '<input name="u"><input type="password" name="p">') =>
  `<form method="post" action="${action}">${fields}<button>OK</button></form>`;
export const CODE = '<input name="c" autocomplete="one-time-code">';

/**
 * Serves `routes` on one host. A route gets `{ isIn, isRight, ... }`, and returns HTML or `{ to, status, set, html }`.
 * `logIn()` and `newSession()` give a cookie for `set`, and `drop()` ends every session without telling any browser.
 */
export function serveFlow(site, host, routes, { cookieName = 'sid', attributes = 'HttpOnly; Path=/' } = {}) {
  const sessions = new Set();
  const newSession = (id = crypto.randomUUID()) => `${cookieName}=${id}; ${attributes}`;
  const logIn = (id = crypto.randomUUID()) => sessions.add(id) && newSession(id);
  site.host(host, ({ path, body, cookie, url, headers, method }, response) => {
    const session = new RegExp(`(?:^|; )${cookieName}=([^;]*)`).exec(cookie)?.[1];
    const token = headers.authorization?.replace('Bearer ', '');
    const route = routes[`${method} ${path}`] ?? routes[path] ?? (() => ({ status: 404 }));
    const isIn = sessions.has(session) || sessions.has(token);
    const answer = route({ isIn, isRight: body.includes('right'), session, url, logIn, newSession, sessions });
    const {
      to,
      status = to ? 302 : 200,
      set,
      html = '',
      json,
    } = typeof answer === 'string' ? { html: answer } : answer;
    response.writeHead(status, {
      'content-type': json ? 'application/json' : 'text/html; charset=utf-8',
      'cache-control': 'no-store',
      ...(to && { location: to }),
      ...(set && { 'set-cookie': set }),
    });
    response.end(json ? JSON.stringify(json) : page(html));
  });
  return { host, url: (path = '/') => site.url(host, path), drop: () => sessions.clear(), logIn };
}

/** A server-rendered site with its login form at `path`. */
export const classic = (path, more = {}) => ({
  '/': ({ isIn }) => (isIn ? 'Home' : { to: path }),
  '/about': () => 'Public',
  [`GET ${path}`]: () => form(path),
  [`POST ${path}`]: ({ isRight, logIn }) => (isRight ? { to: '/', set: logIn() } : form(path)),
  ...more,
});

/** A single-page app that keeps a bearer token in `storage`, and shows its form without navigating. */
export const singlePage = (storage) => ({
  '/': () => `<main></main><script>
    const main = document.querySelector('main');
    async function show() {
      const { ok } = await fetch('/api/me', { headers: { authorization: 'Bearer ' + ${storage}.access_token } });
      main.innerHTML = ok ? 'Home' : '${form('')}';
    }
    onsubmit = async (event) => {
      event.preventDefault();
      const answer = await fetch('/api/start', { method: 'POST', body: event.target.p.value });
      if (answer.ok) ${storage}.access_token = (await answer.json()).token, show();
    };
    show();
  </script>`,
  '/api/me': ({ isIn }) => ({ status: isIn ? 200 : 401, json: {} }),
  '/api/start': ({ isRight, sessions }) => {
    const token = crypto.randomUUID();
    return isRight ? sessions.add(token) && { json: { token } } : { status: 401, json: {} };
  },
});
