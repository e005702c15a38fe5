import { once } from 'node:events';
import { createServer } from 'node:http';

export const PASSWORD = 'correct horse battery';

/** `makeHandler` gets the site's origin. */
export async function serve(host, makeHandler) {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://${host}:${server.address().port}`;
  server.on('request', await makeHandler(origin));
  return { host, origin, close: () => server.close().closeAllConnections() };
}

export const LOGIN_FORM =
  '<form method="post"><input name="username"><input name="password" type="password"><button>Go</button></form>';

export async function submit(page, button = 'form button') {
  await Promise.all([page.waitForEvent('load'), page.locator(button).first().click()]);
}

export async function fillLogin(page, url, user, nameField = 'username') {
  await page.goto(url);
  await page.fill(`[name=${nameField}]`, user);
  await page.fill('[name=password]', PASSWORD);
}

/** A site with a form at /login, and a home page that shows the user in #user beside a logout button. */
export function withPlainPages(site) {
  const home = (page) => page.goto(`${site.origin}/`);
  return {
    ...site,
    login: (page, user) => fillLogin(page, `${site.origin}/login`, user).then(() => submit(page)),
    logout: (page) => home(page).then(() => submit(page, '#logout')),
    who: (page) =>
      home(page).then(() =>
        page.evaluate(async () => (await window.loaded) ?? document.querySelector('#user')?.textContent ?? ''),
      ),
  };
}
