import { betterAuth } from 'better-auth';
import { memoryAdapter } from 'better-auth/adapters/memory';
import { toNodeHandler } from 'better-auth/node';
import { LOGIN_FORM, PASSWORD, serve, withPlainPages } from './serve.ts';

const SCRIPT = `<script>
  const post = (path, body) =>
    fetch('/api/auth/' + path, { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) })
      .then(() => location.assign('/'));
  onsubmit = (event) => {
    event.preventDefault();
    post('sign-in/email', { email: event.target.username.value + '@example.com', password: event.target.password.value });
  };
  loaded = fetch('/api/auth/get-session').then((response) => response.json()).then((session) => session?.user.name ?? '');
</script>`;

export async function startBetterAuth() {
  const site = await serve('better-auth.test', async (baseURL) => {
    const auth = betterAuth({
      baseURL,
      secret: 'k3Jx9Qm2Vb7Lr5Tz8Wc1Yh4Nd6Pf0Sg2Ua9Ei7Oo',
      database: memoryAdapter({ user: [], session: [], account: [], verification: [] }),
      emailAndPassword: { enabled: true },
      rateLimit: { enabled: false },
      telemetry: { enabled: false },
    });
    for (const name of ['ada', 'bob'])
      await auth.api.signUpEmail({ body: { name, email: `${name}@example.com`, password: PASSWORD } });
    const api = toNodeHandler(auth);
    return (request, response) => {
      if (request.url.startsWith('/api/')) return api(request, response);
      const page =
        request.url === '/login' ? LOGIN_FORM : `<button id="logout" onclick="post('sign-out', {})">Out</button>`;
      response.setHeader('content-type', 'text/html').end(page + SCRIPT);
    };
  });
  return withPlainPages(site);
}
