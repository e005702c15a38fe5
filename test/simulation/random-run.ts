import assert from 'node:assert/strict';
import { cookie, entry, record, session } from './fake-chrome.ts';
import { World } from './world.ts';

const STEPS = 400;
const SIGN_IN = ['sid', 'remember', 'access_token'];

/** A credential's value is `<login>.<serial>`, so that each shows which login it belongs to. */
const loginOf = (item) => item?.value.split('.')[0];

/** What a site and its user do in one orb. */
function actions(world, orb, ledger) {
  const { chrome } = orb;
  const fresh = (prefix) => {
    const value = `${prefix}.${world.nextNumber()}`;
    ledger.madeBy.set(value, orb.thread);
    return value;
  };
  const response = (more) => ({ by: 'response', exchange: chrome.request(world.now, more) });
  const login = loginOf(chrome.get('sid'));
  const hasAny = SIGN_IN.some((name) => chrome.get(name));
  return [
    !hasAny &&
      (() => {
        const id = `L${world.nextNumber()}`;
        chrome.act([session('sid', fresh(id)), session('remember', fresh(id))], response({ login: 'confirmed' }));
        // The page stores its token a moment later, unless it has been signed out by then. An agent that
        // missed the login cannot know whose token it is.
        const [mark, { replica }] = [orb.removals, orb];
        orb.later = () =>
          replica &&
          orb.replica === replica &&
          orb.chrome === chrome &&
          orb.removals === mark &&
          chrome.get('sid') &&
          chrome.act([ledger.token('access_token', fresh(id))], { by: 'page' });
      }),
    login &&
      (() => {
        // The response may come long after the request, whatever has happened to the sign-in since.
        const cause = response();
        const answer = () => chrome.act([session('sid', fresh(login))], cause);
        if (world.random() < 0.5) answer();
        else orb.inFlight = { answer, replica: orb.replica, chrome };
      }),
    chrome.get('access_token') &&
      (() => chrome.act([ledger.token('access_token', fresh(loginOf(chrome.get('access_token'))))], { by: 'page' })),
    login &&
      ledger.hasLogouts &&
      (() => {
        orb.removals++;
        const onHeard = () => !orb.readOnly && ledger.endedInChrome.add(login);
        chrome.act(SIGN_IN, response({ logout: true }), { onHeard });
      }),
    // By the rules, removing any HttpOnly cookie is a sign-out too.
    ledger.hasNotices &&
      (() => chrome.act([chrome.get('notice') ? 'notice' : session('notice', fresh('notice'))], response())),
    () => chrome.act([world.pick(['theme', cookie('theme', fresh('theme'))])], { by: 'page' }),
    () => chrome.act([world.pick(['draft', entry('draft', fresh('draft'))])], { by: 'page' }),
    () => {
      const note = entry(`note-${world.nextNumber()}`, fresh('note'));
      chrome.act([note], { by: 'page' }, { onHeard: () => !orb.readOnly && ledger.notes.push({ orb, note }) });
    },
    chrome.get('theme') && (() => chrome.lapse('theme') ?? ledger.evictedIn.add(orb)),
  ].filter(Boolean);
}

function faults(world, orb, ledger) {
  if (!orb.replica) return [() => orb.startAgent({ adopt: world.random() < 0.7 })];
  return [
    () => orb.drop(),
    () => orb.drop() ?? Object.assign(orb, { isCut: true }),
    () => orb.killAgent(),
    () => orb.restartChrome(),
    () => orb.save(),
    () => world.server.crash(),
    () => orb.chrome.events.length === 0 && Object.assign(orb, { saved: orb.snapshot() }),
    () => {
      if (!orb.saved || world.random() < 0.5) return;
      orb.resume(orb.saved);
      ledger.wasRewound = true;
    },
  ];
}

function watchServer(world, ledger) {
  world.onMessage = (orb, { change }) => {
    assert(!change || !orb.readOnly, 'a read-only orb sent a change');
    for (const { item, role } of change?.operations ?? []) {
      if (item && role !== 'carried')
        assert.equal(
          ledger.madeBy.get(item.value),
          orb.thread,
          `echo: ${orb.name} sent ${item.value}, which it had received`,
        );
    }
  };
  world.server.onMerged = (changes, values) => {
    const logins = new Set(SIGN_IN.flatMap((name) => values[name]?.split('.')[0] ?? []));
    assert(logins.size <= 1, `mixed sign-in: ${JSON.stringify(values)}`);
    for (const { operations } of changes.filter(({ kind }) => kind === 'sign-out')) {
      for (const { key, old } of operations) if (key.includes('"sid"')) ledger.ended.add(old.print.split('.')[0]);
    }
    // A notice's sign-out can take the session and leave the rest, after which a logout has already happened (M9).
    const standing = ledger.hasNotices ? [values.sid?.split('.')[0]] : logins;
    for (const login of standing)
      assert(!ledger.ended.has(login), `resurrection of ${login}: ${JSON.stringify(values)}`);
    ledger.wasSignedIn ||= logins.size > 0;
  };
}

/** One seeded run. It throws on the first broken rule. */
export async function randomRun(seed) {
  const world = new World(seed);
  const ledger = {
    madeBy: new Map(),
    ended: new Set(),
    endedInChrome: new Set(),
    evictedIn: new Set(),
    notes: [],
    /** Half of the sites keep their token in IndexedDB. */
    token: seed % 4 < 2 ? entry : record,
    hasNotices: seed % 3 === 0,
    hasLogouts: seed % 5 !== 0,
  };
  for (const name of ['A', 'B', 'C', 'D'].slice(0, 3 + (seed % 2))) world.addOrb(name).removals = 0;
  const reader = Object.assign(world.addOrb('R', { readOnly: true }), { removals: 0 });
  watchServer(world, ledger);

  const busyness = 0.03 + world.random() * 0.2;
  const faultiness = world.random() * 0.08;
  for (let step = 0; step < STEPS; step++) {
    const orb = world.pick(world.orbs);
    const dice = world.random();
    if (dice < busyness) world.pick(actions(world, orb, ledger))();
    else if (dice < busyness + faultiness) world.pick(faults(world, orb, ledger))();
    else await world.move();
    for (const each of world.orbs) followUp(world, each);
  }

  for (const orb of world.orbs) {
    orb.isCut = false;
    if (!orb.replica) orb.startAgent({ adopt: true });
  }
  await world.settle();

  const { values } = world.server;
  for (const orb of world.orbs.filter((each) => each !== reader)) {
    const evicted =
      ledger.evictedIn.has(orb) && !orb.chrome.get('theme') && values.theme ? { theme: values.theme } : {};
    assert.deepEqual({ ...orb.chrome.values, ...evicted }, values, `${orb.name} differs from the server`);
    assert.equal(orb.replica.server.pending, 0);
  }
  if (!ledger.wasRewound) {
    for (const { note } of ledger.notes) assert.equal(values[note.name], note.value, `${note.name} was lost`);
    assert(!ledger.endedInChrome.has(values.sid?.split('.')[0]), `${values.sid} outlived its logout`);
  }
  if (ledger.wasSignedIn && !ledger.hasLogouts && !ledger.hasNotices) assert(values.sid, 'signed out with no logout');
  return { ...ledger, values };
}

function followUp(world, orb) {
  if (orb.chrome.chromeWrites[0]?.remove) orb.removals++;
  if (orb.isCut && world.random() < 0.02) orb.isCut = false;
  if (!orb.replica && world.random() < 0.1) orb.startAgent({ adopt: true });
  if (orb.later && world.random() < 0.3) {
    orb.later();
    orb.later = undefined;
  }
  const { inFlight } = orb;
  if (inFlight && world.random() < 0.05) {
    // An agent that is down at any time between a request and its response has no evidence against it.
    if (inFlight.replica && inFlight.replica === orb.replica && inFlight.chrome === orb.chrome) {
      inFlight.answer();
      while (orb.chrome.events.length > 0) orb.hear();
    }
    orb.inFlight = undefined;
  }
}
