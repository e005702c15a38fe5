import * as z from 'zod';
import { keyOf, siteOf } from '../../shared/model/item.ts';
import { ServiceError } from '../../shared/protocol/errors.ts';
import { OrbMessage, type ServerMessage } from '../../shared/protocol/sync.ts';
import { ABORT_EARLY, checkValueCount } from '../util/json-limits.ts';

const compiled = z.compile(OrbMessage);

export const encode: (message: ServerMessage) => string = JSON.stringify;

export function badMessage(fault: string): ServiceError {
  return new ServiceError('bad_request', `The orb sent ${fault}; run the same amp-profile version as the server.`);
}

export function parseOrbMessage(text: string): OrbMessage {
  checkValueCount(text);
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    throw badMessage('a message that is not JSON');
  }
  const { data: message } = compiled.safeParse(json, ABORT_EARLY);
  if (!message) throw badMessage('a message that the protocol does not have');
  if (message.type === 'change') {
    const { site, operations } = message.change;
    if (operations.some(({ key, item }) => item && (key !== keyOf(item) || site !== siteOf(item)))) {
      throw badMessage('an item under the wrong key or site');
    }
  }
  return message;
}
