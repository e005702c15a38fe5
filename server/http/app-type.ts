import type {
  FastifyBaseLogger,
  FastifyInstance,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import * as z from 'zod';
import { NameOrId } from '../../shared/protocol/text.ts';

export type App = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  ZodTypeProvider
>;

export const NO_CONTENT = { 204: z.undefined().describe('Done.') };

/** For a body whose fields are all optional, and which may therefore be left out. */
export const orEmpty = <T extends z.ZodObject>(body: T) => z.preprocess((sent) => sent ?? {}, body);

export const idParams = z.object({ id: NameOrId });
export const profileParams = z.object({ profile: NameOrId });
