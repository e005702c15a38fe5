import express from 'express';
import session from 'express-session';
import { Passport } from 'passport';
import { Strategy } from 'passport-local';
import { LOGIN_FORM, PASSWORD, serve, withPlainPages } from './serve.ts';

/** Visitors get a session too, and a logout replaces the cookie instead of deleting it. */
export async function startPassport() {
  const passport = new Passport().use(
    new Strategy((name, password, done) => done(null, password === PASSWORD && name)),
  );
  passport.serializeUser((user, done) => done(null, user));
  passport.deserializeUser((user, done) => done(null, user));
  const app = express()
    .use(
      express.urlencoded(),
      session({ secret: 'test', resave: false, saveUninitialized: true, rolling: true, cookie: { maxAge: 3_600_000 } }),
      passport.session(),
    )
    .get('/', ({ user = '' }, response) =>
      response.send(
        `<p id="user">${user}</p><form method="post" action="/logout"><button id="logout">Out</button></form>`,
      ),
    )
    .get('/login', (_request, response) => response.send(LOGIN_FORM))
    .post('/login', passport.authenticate('local', { successRedirect: '/', failureRedirect: '/login' }))
    .post('/logout', (request, response) => request.logout(() => response.redirect('/')));
  return withPlainPages(await serve('passport.test', () => app));
}
