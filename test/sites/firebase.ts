import { json, text } from 'node:stream/consumers';
import { build } from 'esbuild';
import { PASSWORD, serve } from './serve.ts';

const APP = `
  import { initializeApp } from 'firebase/app';
  import { connectAuthEmulator, getAuth, onAuthStateChanged, signInWithEmailAndPassword, signOut } from 'firebase/auth';
  const auth = getAuth(initializeApp({ apiKey: 'test-key', projectId: 'test' }));
  connectAuthEmulator(auth, location.origin, { disableWarnings: true });
  window.states = [];
  onAuthStateChanged(auth, (user) => states.push(user?.email ?? null));
  window.signIn = (email) => signInWithEmailAndPassword(auth, email, ${JSON.stringify(PASSWORD)}).then(() => {});
  window.signOut = () => signOut(auth);
  window.token = (refresh) => auth.currentUser.getIdToken(refresh);
`;

/** The real web SDK, with a stand-in for the three endpoints that it calls. */
export async function startFirebase() {
  const { outputFiles } = await build({ stdin: { contents: APP, resolveDir: '.' }, bundle: true, write: false });
  let serial = 0;
  const part = (fields) => Buffer.from(JSON.stringify(fields)).toString('base64url');
  const idToken = (sub) => `${part({ alg: 'none' })}.${part({ sub, serial: ++serial, iat: 1, exp: 3601 })}.`;
  const endpoints = {
    signInWithPassword: ({ email }) => ({
      localId: email,
      email,
      idToken: idToken(email),
      refreshToken: `refresh-${email}`,
      expiresIn: '3600',
    }),
    lookup: ({ idToken }) => {
      const { sub } = JSON.parse(Buffer.from(idToken.split('.')[1], 'base64url'));
      return { users: [{ localId: sub, email: sub }] };
    },
    token: (form) => ({
      access_token: idToken(form.refresh_token.slice('refresh-'.length)),
      refresh_token: form.refresh_token,
      expires_in: '3600',
    }),
  };
  return serve('firebase.test', () => async (request, response) => {
    if (request.url === '/app.js') return response.end(outputFiles[0].contents);
    const endpoint = /(\w+)\?key=/.exec(request.url)?.[1];
    if (!endpoint) return response.setHeader('content-type', 'text/html').end('<script src="/app.js"></script>');
    const body =
      endpoint === 'token' ? Object.fromEntries(new URLSearchParams(await text(request))) : await json(request);
    response.end(JSON.stringify(endpoints[endpoint](body)));
  });
}
