import { randomUUID } from 'node:crypto';
import { json } from 'node:stream/consumers';
import { LOGIN_FORM, PASSWORD, serve, withPlainPages } from './serve.ts';

const SCRIPT = `<script>
  const KEY = 'sb-app-auth-token';
  const post = (path, body) => fetch(path, { method: 'POST', body: JSON.stringify(body) });
  async function grant(body) {
    const response = await post('/token', body);
    if (!response.ok) return localStorage.removeItem(KEY) ?? '';
    localStorage.setItem(KEY, await response.text());
    return JSON.parse(localStorage[KEY]).user;
  }
  const stored = () => ({ refresh_token: JSON.parse(localStorage[KEY]).refresh_token });
  const signOut = () => post('/logout', stored()).then(() => localStorage.removeItem(KEY) ?? location.assign('/'));
  onsubmit = (event) => {
    event.preventDefault();
    grant(Object.fromEntries(new FormData(event.target))).then(() => location.assign('/welcome'));
  };
  loaded = localStorage[KEY] && location.pathname === '/' ? grant(stored()) : '';
</script>`;

/** Keeps its tokens in local storage, and trades its refresh token for a new one at every load of the home page. */
export async function startSinglePageApp() {
  const users = new Map();
  const site = await serve('spa.test', () => async (request, response) => {
    if (request.method === 'GET') {
      const page =
        request.url === '/login' ? LOGIN_FORM : '<button id="logout" onclick="loaded.then(signOut)">Out</button>';
      return response.setHeader('content-type', 'text/html').end(page + SCRIPT);
    }
    const { username, password, refresh_token } = await json(request);
    const user = password === PASSWORD ? username : users.get(refresh_token);
    users.delete(refresh_token);
    if (request.url === '/logout' || !user) return response.writeHead(user ? 204 : 400).end();
    const session = { access_token: randomUUID(), refresh_token: randomUUID(), user };
    users.set(session.refresh_token, user);
    response.end(JSON.stringify(session));
  });
  return withPlainPages(site);
}
