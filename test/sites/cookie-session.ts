import { randomUUID } from 'node:crypto';
import cookieSession from 'cookie-session';
import express from 'express';
import { fillLogin, LOGIN_FORM, PASSWORD, serve, submit } from './serve.ts';

const HEAD = '<!doctype html><link rel="icon" href="data:,">';

const HOME = `${HEAD}<script>
  const answers = [];
  const poll = () => fetch('/poll').then((response) => response.json()).then(({ user }) => (answers.push(user), user));
  const everyMs = Number(new URLSearchParams(location.search).get('every'));
  if (everyMs) setInterval(poll, everyMs);
</script>`;

/**
 * The whole session is in the cookie, and every response writes it anew, as in Rails. With `renewEveryMs`, an open page
 * polls that often. A poll is its renewal, and the nearest thing to a revocation is a session that it throws away
 * because the signature, which is a second cookie, belongs to another version.
 */
export async function startCookieSession({ host = 'cookie-session.test', renewEveryMs = 0 } = {}) {
  const stats = { renewals: 0, revocations: 0, refusedForms: 0 };
  const app = express()
    .set('etag', false)
    .use(express.urlencoded(), cookieSession({ secret: 'test', sameSite: 'lax' }))
    .use(({ session, headers }, response, next) => {
      if (session.isNew && /\bsession=/.test(headers.cookie ?? '')) stats.revocations++;
      session.csrf ??= randomUUID();
      // Rails encrypts with a new nonce each time, so no two of its cookies are alike.
      session.nonce = randomUUID();
      response.set('cache-control', 'no-store');
      next();
    })
    .get('/', (_request, response) => response.send(HOME))
    .get('/poll', ({ session }, response) => {
      stats.renewals++;
      response.json({ user: session.user ?? '' });
    })
    .get('/login', ({ session }, response) =>
      response.send(
        HEAD + LOGIN_FORM.replace('<button', `<input type="hidden" name="csrf" value="${session.csrf}">$&`),
      ),
    )
    .post('/login', (request, response) => {
      const { csrf, username, password } = request.body;
      if (csrf !== request.session.csrf) {
        stats.refusedForms++;
        return response.status(422).send(`${HEAD}The form belongs to another session.`);
      }
      if (password !== PASSWORD) return response.redirect('/login');
      request.session = { user: username, csrf: randomUUID(), nonce: randomUUID() };
      response.redirect('/');
    });
  const site = await serve(host, () => app);
  const who = (page) => page.evaluate(() => poll());
  return {
    ...site,
    stats,
    /** `beforeSubmit` runs while the filled form is open. */
    async login(page, user, beforeSubmit = () => {}) {
      await fillLogin(page, `${site.origin}/login`, user);
      await beforeSubmit();
      await submit(page);
    },
    open: (page) => page.goto(`${site.origin}/?every=${renewEveryMs}`),
    renew: (page) => who(page).then(() => {}),
    who,
    /** The user that each of the open page's polls was answered with. Asking sends no request. */
    answers: (page) => page.evaluate(() => answers),
  };
}
