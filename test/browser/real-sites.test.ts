import { describe } from 'vitest';
import { startAuthJs } from '../sites/authjs.ts';
import { startBetterAuth } from '../sites/better-auth.ts';
import { startDjango } from '../sites/django.ts';
import { testJourneys } from '../sites/journeys.ts';
import { startPassport } from '../sites/passport.ts';
import { startSinglePageApp } from '../sites/single-page-app.ts';
import { useFleet } from '../support/fleet.ts';

const fleet = useFleet();

describe.each([
  ['Django', startDjango],
  ['express-session with Passport', startPassport],
  ['Auth.js', startAuthJs],
  ['better-auth', startBetterAuth],
  ['a single-page app with rotating refresh tokens', startSinglePageApp],
])('%s', (_name, start) => testJourneys(fleet, start));
