import type { FastifyRequest } from 'fastify';
import * as z from 'zod';
import {
  ActivityLog,
  NewProfile,
  Profile,
  ProfileList,
  ProfilePatch,
  SHARED_DOMAINS_HEADER,
  SiteList,
} from '../../shared/protocol/profiles.ts';
import type { Services } from '../services.ts';
import { type App, NO_CONTENT, profileParams as params } from './app-type.ts';
import { allow, callerOf, ownerOf } from './authentication.ts';

const siteParams = params.extend({
  site: z.string().regex(/^[!-~]{1,255}$/, 'A site is a host name, such as example.com.'),
});

export function profileRoutes(app: App, { profiles, sites }: Services): void {
  const config = allow('user');
  const named = (request: FastifyRequest<{ Params: { profile: string } }>) =>
    profiles.find(ownerOf(request), request.params.profile);

  app.get(
    '/v1/profiles',
    {
      config: allow('user', 'enrol', 'orb'),
      schema: { summary: 'List the profiles that the caller may select', response: { 200: ProfileList } },
    },
    async (request) => ({ profiles: await profiles.list(callerOf(request, 'user', 'enrol', 'orb')) }),
  );
  app.post(
    '/v1/profiles',
    { config, schema: { summary: 'Create a profile', body: NewProfile, response: { 201: Profile } } },
    async (request, reply) =>
      reply.status(201).send(await profiles.show(await profiles.create(ownerOf(request), request.body))),
  );
  app.get(
    '/v1/profiles/:profile',
    { config, schema: { summary: 'Show a profile', params, response: { 200: Profile } } },
    async (request) => profiles.show(await named(request)),
  );
  app.patch(
    '/v1/profiles/:profile',
    { config, schema: { summary: 'Change a profile', params, body: ProfilePatch, response: { 200: Profile } } },
    async (request) => profiles.show(await profiles.update(ownerOf(request), request.params.profile, request.body)),
  );
  app.delete(
    '/v1/profiles/:profile',
    { config, schema: { summary: 'Erase a profile', params, response: NO_CONTENT } },
    async (request, reply) => {
      await profiles.delete(ownerOf(request), request.params.profile);
      return reply.status(204).send();
    },
  );
  app.post(
    '/v1/profiles/:profile/fork',
    { config, schema: { summary: 'Copy a profile', params, body: NewProfile, response: { 201: Profile } } },
    async (request, reply) =>
      reply
        .status(201)
        .send(await profiles.show(await profiles.fork(ownerOf(request), request.params.profile, request.body))),
  );
  app.get(
    '/v1/profiles/:profile/sites',
    { config, schema: { summary: "List a profile's sites", params, response: { 200: SiteList } } },
    async (request) => ({ sites: await sites.list((await named(request)).id) }),
  );
  app.post(
    '/v1/profiles/:profile/sites/:site/sign-out',
    { config, schema: { summary: 'Sign out of a host and those below it', params: siteParams, response: NO_CONTENT } },
    async (request, reply) => {
      const shared = await sites.signOut((await named(request)).id, request.params.site);
      return reply.header(SHARED_DOMAINS_HEADER, shared.join(', ')).status(204).send();
    },
  );
  app.delete(
    '/v1/profiles/:profile/sites/:site',
    {
      config,
      schema: { summary: 'Forget all of a host and those below it', params: siteParams, response: NO_CONTENT },
    },
    async (request, reply) => {
      const shared = await sites.forget((await named(request)).id, request.params.site);
      return reply.header(SHARED_DOMAINS_HEADER, shared.join(', ')).status(204).send();
    },
  );
  app.get(
    '/v1/profiles/:profile/log',
    { config, schema: { summary: "Read a profile's activity", params, response: { 200: ActivityLog } } },
    async (request) => ({ entries: await sites.log(ownerOf(request), (await named(request)).id) }),
  );
}
