import type * as z from 'zod';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { ABORT_EARLY, checkValueCount } from '../util/json-limits.ts';
import type { App } from './app-type.ts';

/** Our own validation messages are whole sentences. Zod's default ones get the field's name and a next step. */
function messageFor({ path, message }: Pick<z.core.$ZodIssue, 'path' | 'message'>): string {
  if (message.endsWith('.')) return message;
  const field = path.length > 0 ? `The field "${path.join('.').slice(0, 80)}"` : 'The request';
  return `${field} is not valid (${message.slice(0, 200)}); see /openapi.json.`;
}

export function parseInput(app: App): void {
  const parseJson = app.getDefaultJsonParser('error', 'error');
  app.addContentTypeParser(
    'application/json',
    { parseAs: 'string' },
    async (request: Parameters<typeof parseJson>[0], body: string) => {
      // Many clients send a JSON content type on a request with no body.
      if (body === '') return undefined;
      checkValueCount(body);
      return new Promise((resolve, reject) =>
        parseJson(request, body, (error, json) => (error ? reject(error) : resolve(json))),
      );
    },
  );
  app.setValidatorCompiler<z.ZodType>(({ schema }) => (input) => {
    const { data: value, error } = schema.safeParse(input, ABORT_EARLY);
    const [issue] = error?.issues ?? [];
    return issue ? { error: new ServiceError('bad_request', messageFor(issue)) } : { value };
  });
}
