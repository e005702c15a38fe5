/**
 * Races between two orbs, told once and run both in the simulation and in real Chromes. Both orbs start with the
 * cookies in `given` (else `sid=1`) and with their lines cut; `arrive(orb)` mends one and waits until it is in step.
 * `respond` is a response that sets HttpOnly cookies, `store` a script that writes local storage; null removes.
 */
const logout = { path: '/logout' };
const login = { path: '/login' };

const inOrder = (first, second) => async (orbs) => {
  await orbs.arrive(orbs[first]);
  await orbs.arrive(orbs[second]);
};

const bothOrders = ({ title, race, ...rest }) =>
  ['ab', 'ba'].map(([first, second]) => ({
    ...rest,
    title: `${title} (${first.toUpperCase()} arrives first)`,
    race: async (orbs) => {
      await race(orbs);
      await inOrder(first, second)(orbs);
    },
  }));

export const TRAPS = [
  {
    title: 'M8 M9: a sign-in after a sign-out that had already happened stays',
    race: async ({ a, b, arrive }) => {
      await b.respond({ sid: null }, logout);
      await arrive(b);
      await a.respond({ sid: null }, logout);
      await a.respond({ sid: 'a' }, login);
    },
    ends: { sid: 'a' },
  },
  {
    title: 'M6 M8: signing out and in while offline beats a rotation',
    race: async ({ a, b, arrive }) => {
      await a.respond({ sid: null }, logout);
      await a.respond({ sid: 'a' }, login);
      await b.respond({ sid: '2' });
      await arrive(b);
    },
    ends: { sid: 'a' },
  },
  {
    title: 'M2 M9: when both sign out and in again, the first to arrive wins',
    race: async ({ a, b, arrive }) => {
      for (const [orb, sid] of [
        [a, 'a'],
        [b, 'b'],
      ]) {
        await orb.respond({ sid: null }, logout);
        await orb.respond({ sid }, login);
      }
      await arrive(b);
    },
    ends: { sid: 'b' },
  },
  ...bothOrders({
    title: 'M6: a sign-out beats a switch of account, and takes the cookie that it added',
    race: async ({ a, b }) => {
      await a.respond({ sid: null }, logout);
      await b.respond({ sid: 'other', remember: 'r' }, login);
    },
    ends: {},
  }),
  ...bothOrders({
    title: 'M6: deleting an HttpOnly notice does not undo a rotation',
    given: { sid: '1', notice: 'hi' },
    race: async ({ a, b }) => {
      await a.respond({ notice: null });
      await b.respond({ sid: '2' });
    },
    ends: { sid: '2' },
  }),
  {
    title: "M6 M8: an HttpOnly notice's deletion hides neither a logout nor the login after it",
    given: { sid: '1', notice: 'hi', other: 'o' },
    race: async ({ a, b, arrive }) => {
      await b.respond({ notice: null });
      await arrive(b);
      await a.respond({ sid: null, notice: null, other: null }, logout);
      await a.respond({ sid: 'a' }, login);
    },
    ends: { sid: 'a' },
  },
  {
    title: 'M6 M9: a logout counts after the deletion of an HttpOnly notice',
    given: { sid: '1', notice: 'hi' },
    race: async ({ a, b, arrive }) => {
      await b.respond({ notice: null });
      await arrive(b);
      await a.respond({ sid: null }, logout);
    },
    ends: {},
  },
  {
    title: "M14: removing a visitor's cart does not end another orb's login",
    given: { cart: 'full' },
    race: async ({ a, b, arrive }) => {
      await b.respond({ sid: 'b' }, login);
      await arrive(b);
      await a.respond({ cart: null });
    },
    ends: { sid: 'b' },
  },
  ...bothOrders({
    title: "M6: signing out of one app leaves the other app's rotation",
    given: { one_sid: '1', two_sid: '1' },
    race: async ({ a, b }) => {
      await a.respond({ one_sid: null }, logout);
      await b.respond({ two_sid: '2' });
    },
    ends: { two_sid: '2' },
  }),
  {
    title: 'M6: when each signs out of one app, both end',
    given: { one_sid: '1', two_sid: '1' },
    race: async ({ a, b }) => {
      await a.respond({ one_sid: null }, logout);
      await b.respond({ two_sid: null }, logout);
    },
    ends: {},
  },
  {
    title: 'M6: a logout in two responses also ends the session that its remember-me cookie got in between',
    given: { sid: '1', remember: 'r' },
    race: async ({ a, b, arrive }) => {
      await a.respond({ sid: null }, logout);
      await arrive(a);
      await arrive(b);
      await b.holds({ remember: 'r' });
      await b.respond({ sid: '2' });
      await a.holds({ remember: 'r', sid: '2' });
      await a.respond({ remember: null });
    },
    ends: {},
  },
  {
    title: 'M8: a login that first deletes the session, and later an HttpOnly notice, is a login',
    race: async ({ a }) => {
      await a.respond({ sid: null }, { ...login, next: { sid: 'a', notice: 'welcome' } });
      await a.respond({ notice: null });
    },
    ends: { sid: 'a' },
  },
  {
    title: "M2: the loser's token never joins the winner's cookie",
    given: {},
    race: async ({ a, b, arrive }) => {
      await a.respond({ sid: 'a' }, login);
      await arrive(a);
      await b.respond({ sid: 'b' }, login);
      await b.store({ access_token: 'b' });
      await arrive(b);
      await a.store({ access_token: 'a' });
    },
    ends: { sid: 'a', access_token: 'a' },
  },
  {
    title: 'M2: a page that stores its token after its cookie has lost does not mix the two sign-ins',
    given: {},
    race: async ({ a, b, arrive }) => {
      await a.respond({ sid: 'a' }, login);
      await arrive(a);
      await b.respond({ sid: 'b' }, login);
      await arrive(b);
      await b.holds({ sid: 'a' });
      await b.store({ access_token: 'b' });
      await b.holds({ sid: 'a' });
      await a.store({ access_token: 'a' });
    },
    ends: { sid: 'a', access_token: 'a' },
  },
  {
    title: 'M4: entries merge one by one, and the first wins on the same one',
    race: async ({ a, b, arrive }) => {
      await a.store({ shared: 'a', mine: 'a', a_token: 'a' });
      await b.store({ shared: 'b', yours: 'b', b_token: 'b' });
      await arrive(a);
    },
    ends: { sid: '1', shared: 'a', mine: 'a', yours: 'b', a_token: 'a', b_token: 'b' },
  },
  {
    title: 'M3: the churn of other cookies never makes a sign-in lose',
    race: async ({ a, b, arrive }) => {
      await a.respond({ csrftoken: 'a', AWSALB: 'a' });
      await b.respond({ sid: 'b', csrftoken: 'b' }, login);
      await arrive(a);
    },
    ends: { sid: 'b', csrftoken: 'a', AWSALB: 'a' },
  },
  ...[{ status: 401 }, { redirect: '/login' }].map((refusal) => ({
    title: `M10: a site that refuses a replaced token (${Object.values(refusal)}) signs nobody out`,
    race: async ({ a, b, arrive }) => {
      await b.respond({ sid: '2' });
      await arrive(b);
      await a.respond({ sid: null }, refusal);
    },
    ends: { sid: '2' },
  })),
  {
    title: 'M10: a site that refuses the current token signs everyone out',
    race: ({ a }) => a.respond({ sid: null }, { status: 401 }),
    ends: {},
  },
  {
    title: 'M6 M10: a clearing with no refusal is a sign-out, even of a replaced token',
    race: async ({ a, b, arrive }) => {
      await b.respond({ sid: '2' });
      await arrive(b);
      await a.respond({ sid: null });
    },
    ends: {},
  },
  ...bothOrders({
    title: 'M5: a logout that replaces the session with an anonymous one beats a renewal',
    race: async ({ a, b }) => {
      await a.respond({ sid: 'anonymous' }, logout);
      await b.respond({ sid: '2' });
    },
    ends: { sid: 'anonymous' },
  }),
  {
    // As Gitea 1.25 does it.
    title: 'M5 M8: a login page that sends deletions and gives visitors an HttpOnly cookie ends no sign-in',
    given: { i_like_gitea: 'visitor' },
    race: async ({ a, b, arrive }) => {
      await b.respond({ gitea_incredible: 'remember', i_like_gitea: 'ada', redirect_to: null }, login);
      await arrive(b);
      await a.respond({ redirect_to: 'settings' }, { redirect: '/user/login' });
      await a.respond({ gitea_incredible: null, redirect_to: null }, { path: '/user/login' });
    },
    ends: { i_like_gitea: 'ada', gitea_incredible: 'remember' },
  },
  ...bothOrders({
    title: "M14: a login beats a visitor's cart, which stays",
    given: {},
    race: async ({ a, b }) => {
      await a.respond({ sid: 'a' }, login);
      await b.respond({ cart: 'b' });
    },
    ends: { sid: 'a', cart: 'b' },
  }),
  ...bothOrders({
    title: 'M14: a login beats a session cookie that the site merely wrote again',
    race: async ({ a, b }) => {
      await a.respond({ sid: 'a' }, login);
      await b.respond({ sid: '2' });
    },
    ends: { sid: 'a' },
  }),
  {
    title: 'M8: the same token works again after a sign-out',
    race: async ({ a, b, arrive }) => {
      await b.respond({ sid: null }, logout);
      await arrive(b);
      await arrive(a);
      await a.holds({});
      await a.respond({ sid: '1' }, login);
    },
    ends: { sid: '1' },
  },
];
