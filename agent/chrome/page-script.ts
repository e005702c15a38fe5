import type { LoginForm } from './login-form-script.ts';

/** What our script in a page reports. It never includes what was typed or stored. */
export type PageMessage =
  /** `form`: it asks for a password, a one-time code or the like. `typing`: that has been filled in. */
  | { is: 'form' | 'typing' | 'no-form' }
  /** A top frame's login form, when it has loaded and whenever that changes. */
  | { is: 'shows'; form: LoginForm; isFirst: boolean }
  /** `touched`: the first click or key. `tab-token`: its sessionStorage holds what looks like a token. */
  | { is: 'touched' | 'tab-token' }
  /** The names in its local storage when it had loaded, with no one having touched it. */
  | { is: 'loaded'; names: string[]; at: number }
  /** Another page has stored an entry that this one did not hear being removed. */
  | { is: 'stored-elsewhere'; name: string; since: number };

/** Runs in every frame, in the extension's own world, which the site's scripts cannot see (L7). */
export function watchPage(loginFormOf: () => LoginForm): void {
  const SECRET =
    'input:is([type=password], [autocomplete~=one-time-code], [autocomplete~=current-password], [autocomplete~=webauthn], ' +
    '[name*=otp i], [name*="2fa" i], [name*=mfa i], [name=passcode i])';
  const USER_NAME =
    'input:is([autocomplete~=username], [type=email], [name=username i], [name=login i], [name=identifier i])';
  const [LOOK_MS, TYPING_MS, SETTLE_MS, MAX_NAMES] = [150, 5000, 1500, 1000];

  // The port stays open while there is a form, so that the agent hears of the page's end however it comes.
  let port: chrome.runtime.Port | undefined;
  let hasForm: boolean | undefined;
  function send(message: PageMessage): void {
    // The extension is gone once a new agent has loaded it again.
    if (!chrome.runtime?.id) return;
    if (!port) {
      port = chrome.runtime.connect();
      port.onDisconnect.addListener(() => {
        void chrome.runtime.lastError;
        port = undefined;
      });
    }
    port.postMessage(message);
    if (hasForm) return;
    port.disconnect();
    port = undefined;
  }

  /** Also a field in a shadow tree, which no selector finds. */
  let typedInto: Element | undefined;
  let typedAt = 0;
  let shown: LoginForm | undefined;
  let hasTabToken = false;
  function lookAtTopFrame(): void {
    const form = loginFormOf();
    if (form !== shown) send({ is: 'shows', form, isFirst: shown === undefined });
    shown = form;
    if (!hasTabToken && form === 'none' && holdsTabToken()) send({ is: 'tab-token' });
  }

  function holdsTabToken(): boolean {
    const TOKEN = /eyJ[\w-]{6,}\.[\w-]{6,}\.|"(?:access|id|auth)[_-]?token"\s*:\s*"[^"]/i;
    const isToken = ([name, value]: [string, string]) =>
      !/csrf|xsrf|captcha|anon|guest|device/i.test(name) &&
      ((/token$|jwt$/i.test(name) && value.length >= 8) || TOKEN.test(value.slice(0, 16_384)));
    try {
      hasTabToken = sessionStorage.length <= MAX_NAMES && Object.entries<string>(sessionStorage).some(isToken);
    } catch {
      // A sandboxed page has no storage.
    }
    return hasTabToken;
  }

  function look(): void {
    lookForSecretFields();
    if (window === top) lookAtTopFrame();
  }

  function lookForSecretFields(): void {
    const isLoginAddress = /log.?in|sign.?in|auth|interaction/i.test(location.pathname);
    const fields = [...document.querySelectorAll(isLoginAddress ? `${SECRET}, ${USER_NAME}` : SECRET)];
    const shows = [...fields, typedInto].some((field) => field?.checkVisibility({ visibilityProperty: true }));
    if (shows === hasForm) return;
    hasForm = shows;
    typedAt = 0;
    send({ is: shows ? 'form' : 'no-form' });
  }

  let willLook = false;
  const changes = new MutationObserver(() => {
    if (willLook) return;
    willLook = true;
    setTimeout(() => {
      willLook = false;
      look();
    }, LOOK_MS);
  });

  function noteTyping(event: Event): void {
    const [target] = event.composedPath();
    const fields = target instanceof HTMLFormElement ? [...target.elements] : [target];
    const secret = fields.find((field) => field instanceof HTMLInputElement && field.matches(SECRET) && field.value);
    if (!(secret instanceof Element) || (event.type === 'input' && Date.now() - typedAt < TYPING_MS)) return;
    [typedInto, typedAt, hasForm] = [secret, Date.now(), true];
    // A form is often hidden rather than removed.
    changes.observe(document, { childList: true, subtree: true, attributes: true });
    send({ is: 'typing' });
  }
  for (const type of ['input', 'submit', 'formdata']) addEventListener(type, noteTyping, true);

  function begin(): void {
    look();
    changes.observe(document, { childList: true, subtree: true });
  }
  document.readyState === 'loading' ? addEventListener('DOMContentLoaded', begin) : begin();
  if (window !== top) return;

  let wasTouched = false;
  const touch = () => {
    if (!wasTouched) send({ is: 'touched' });
    wasTouched = true;
  };
  for (const type of ['pointerdown', 'keydown'])
    addEventListener(type, touch, { capture: true, passive: true, once: true });
  const reportLoaded = (isUntouched: boolean) => {
    try {
      if (localStorage.length <= MAX_NAMES && isUntouched)
        send({ is: 'loaded', names: Object.keys(localStorage), at: Date.now() });
    } catch {
      // A sandboxed page has no storage.
    }
  };
  addEventListener('pageshow', ({ persisted }) => {
    if (persisted) {
      hasForm = undefined;
      return look();
    }
    reportLoaded(!wasTouched);
    // An app's own start-up often runs on past the load event. A tool's script counts as a touch here.
    setTimeout(() => {
      reportLoaded(!wasTouched && !navigator.userActivation.isActive);
      lookAtTopFrame();
    }, SETTLE_MS);
  });

  // Chrome does not say which page wrote an entry, but a page hears only of the writes of others.
  const heardRemoved = new Set<string | null>();
  let reportedAt = 0;
  addEventListener('storage', ({ key, oldValue, newValue }) => {
    if (heardRemoved.size > MAX_NAMES) heardRemoved.clear();
    if (newValue === null) heardRemoved.add(key);
    else if (
      key &&
      oldValue === null &&
      !heardRemoved.delete(key) &&
      !heardRemoved.has(null) &&
      // The event of a store that came before this page's own removal can arrive after it.
      localStorage.getItem(key) !== null &&
      Date.now() - reportedAt > LOOK_MS
    ) {
      reportedAt = Date.now();
      send({ is: 'stored-elsewhere', name: key, since: performance.timeOrigin });
    }
  });
}
