export const MANAGER = 'chrome://password-manager/passwords';

export const addPassword = (orb, url, username, password, note = '') =>
  orb.visit(
    MANAGER,
    async (login) => {
      await chrome.passwordsPrivate.addPassword({ ...login, useAccountStore: false });
      while (
        !(await chrome.passwordsPrivate.getSavedPasswordList()).some(({ username }) => username === login.username)
      );
    },
    { url, username, password, note },
  );

export const passwordsOf = (orb) =>
  orb.visit(MANAGER, async () => {
    const ids = (await chrome.passwordsPrivate.getSavedPasswordList()).map(({ id }) => id);
    const logins = ids.length > 0 ? await chrome.passwordsPrivate.requestCredentialsDetails(ids) : [];
    return logins.map(({ username, password, note }) => `${username} ${password} ${note ?? ''}`.trim()).sort();
  });
