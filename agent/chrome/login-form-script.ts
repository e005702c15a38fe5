/**
 * What a page asks for.
 * - `login`: a user name, with or without a password.
 * - `password`: only a password. That can be a login, or a confirmation by someone who is signed in.
 * - `code`: only a one-time code.
 * - `none`: nothing of these. A form that sets a new password counts as none, and so does a page with a logout link.
 */
export type LoginForm = 'login' | 'password' | 'code' | 'none';

/** Runs in a page. It goes by the types of the visible fields, so it works in any language. */
export function loginFormOf(): LoginForm {
  // Searching shadow trees visits every element, which only a page that has just loaded is worth.
  const maxElements = performance.now() < 15_000 ? 2000 : 0;
  const inputsIn = (root: Document | ShadowRoot): HTMLInputElement[] => [
    ...root.querySelectorAll('input'),
    ...[...(maxElements ? root.querySelectorAll('*') : [])]
      .slice(0, maxElements)
      .flatMap(({ shadowRoot }) => (shadowRoot ? inputsIn(shadowRoot) : [])),
  ];
  const isLoginAddress = /log.?in|sign.?in/i.test(location.pathname);
  const inputs = inputsIn(document);
  // Asking what is visible takes a layout, which most pages are spared.
  const isSecret = ({ type, autocomplete }: HTMLInputElement) =>
    type === 'password' || /username|webauthn|one-time/.test(autocomplete);
  if (!isLoginAddress && !inputs.some(isSecret)) return 'none';
  const visible = inputs.filter((input) => input.checkVisibility({ visibilityProperty: true }));
  const having = (selector: string) => visible.filter((input) => input.matches(selector));
  const passwords = having('[type=password]');
  const names = having('[autocomplete~=username], [autocomplete~=webauthn]');
  const codes = having('[autocomplete~=one-time-code]');
  if (passwords.length + names.length + codes.length === 0) {
    return isLoginAddress && having('[type=email], [name*=user i], [name=login i], [name=identifier i]').length > 0
      ? 'login'
      : 'none';
  }
  const logouts = ['logout', 'log_out', 'log-out', 'signout', 'sign_out', 'sign-out'];
  if (document.querySelector(logouts.map((word) => `a[href*="${word}" i], form[action*="${word}" i]`).join()))
    return 'none';

  const siblingsOf = ({ form }: HTMLInputElement) => visible.filter((input) => input.form === form);
  const forms = passwords
    .filter((password) => !password.autocomplete.includes('new-password'))
    .map(siblingsOf)
    .filter((fields) => fields.filter(({ type }) => type === 'password').length === 1);
  const namesIn = (fields: HTMLInputElement[]) =>
    fields.filter(({ type, readOnly }) => /^(?:text|email|tel)$/.test(type) && !readOnly).length;
  // A longer form with a password is a page of settings.
  if (forms.some((fields) => [1, 2].includes(namesIn(fields)))) return 'login';
  if (forms.some((fields) => namesIn(fields) === 0)) return 'password';
  if (passwords.length > 0) return 'none';
  return names.some((name) => namesIn(siblingsOf(name)) === 1) ? 'login' : codes.length > 0 ? 'code' : 'none';
}
